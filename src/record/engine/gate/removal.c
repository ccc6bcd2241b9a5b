#include "record/engine/gate/removal.h"

#include "base/file.h"
#include "base/units.h"
#include "process/find.h"
#include "record/engine/gate/entries.h"

#define PATIENCE_NS (5 * NS_PER_S)
#define RETRY_MS 250
#define LEAVING_PATIENCE_MS 100 // for the threads that are in the gate
#define UNMAP_ATTEMPTS 3

struct attempt {
    const struct removal *removal;
    bool was_in_use;
    struct error *why_mapped; // if the data stays
};

static struct error *remove_paused(struct pause *pause, void *context)
{
    struct attempt *attempt = context;
    const struct removal *removal = attempt->removal;
    TRY(entries_restore(pause->process, removal->entries));

    // The process may have tightened its seccomp filter since.
    error_free(attempt->why_mapped);
    attempt->was_in_use = region_is_in_use(pause->process, removal->region);
    attempt->why_mapped =
        attempt->was_in_use
            ? error_new(ERR_BUSY, "one of its threads has not left the gate")
            : region_unmap_data(pause, removal->slots, removal->region, removal->code);
    if (attempt->why_mapped && attempt->why_mapped->code != ERR_UNSTOPPABLE)
        error_free(region_wipe(pause, removal->slots, removal->region));
    return NULL;
}

static struct error *try_once(const struct process *process, const struct removal *removal)
{
    struct attempt attempt = {.removal = removal, .was_in_use = true};
    for (int round = 0; round < UNMAP_ATTEMPTS && attempt.was_in_use; round++) {
        for (int waited_ms = 0; waited_ms < LEAVING_PATIENCE_MS && !process_memory_gone(process) &&
                                region_is_in_use(process, removal->region);
             waited_ms++)
            process_exited(process, 1);
        struct error *err = pause_run(process, remove_paused, &attempt, removal->pauses);
        if (err && !round)
            return err;
        if (error_failed(err))
            break;
    }

    AUTO(error_freep) struct error *why = attempt.why_mapped;
    if (why && !process_memory_gone(process))
        string_list_add(removal->warnings,
                        "%s of address space stays mapped in PID %d until its next recording, "
                        "because %s",
                        units_size((double)gate_data_bytes(removal->region.size)).text,
                        process->pid, why->message);
    return NULL;
}

// An attempt would only hold up the other threads, while it waits for that one.
static bool has_stuck_thread(const struct process *process)
{
    AUTO(vec_freep) tid_list tids = {0};
    error_free(process_list_threads(process, &tids));
    VEC_FOREACH (tid, &tids) {
        struct process_status status;
        if (!process_thread_is_dead(process, *tid, &status) && status.state == 'D')
            return true;
    }
    return false;
}

// A process that is gone has no gate left.
static struct error *keep_trying(const struct process *process, const struct removal *removal,
                                 uint64_t deadline_ns)
{
    for (;;) {
        AUTO(error_freep) struct error *err = try_once(process, removal);
        if (!err || process_memory_gone(process) || process_exited(process, 0))
            return NULL;
        if (clock_now_ns() >= deadline_ns)
            return TAKE(err);
        while (!process_exited(process, RETRY_MS) && has_stuck_thread(process) &&
               clock_now_ns() < deadline_ns)
            continue;
    }
}

// Tells whether it has, or had, the gate. One that another heapsnap is using is that one's to
// remove.
static bool remove_from_child(const struct process *child, const struct removal *removal,
                              uint64_t deadline_ns)
{
    AUTO(maps_free) struct maps maps = {0};
    AUTO(closep) int fd = -1;
    uint64_t addr = removal->region.addr;
    const struct mapping *code =
        error_failed(maps_read(child, &maps)) ? NULL : maps_find(&maps, addr);
    if (!code || !region_is_gate(code) || error_failed(region_lock(child, addr, &fd)) ||
        !region_can_hold(fd, removal->code))
        return false;

    struct removal own = *removal;
    if (error_failed(maps_read_details(child, &maps)) ||
        !(own.region = region_at(&maps, addr)).has_data)
        return true;
    AUTO(error_freep)
    struct error *err =
        clock_now_ns() < deadline_ns ? try_once(child, &own) : error_new(ERR_BUSY, "time is up");
    if (err && !process_memory_gone(child))
        string_list_add(removal->warnings,
                        "its child, PID %d, keeps the gate, switched off, until it is recorded: %s",
                        child->pid, err->message);
    return true;
}

struct error *removal_run(const struct process *process, const struct removal *removal)
{
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    TRY(keep_trying(process, removal, deadline_ns));

    AUTO(vec_freep) tid_list descendants = {0};
    find_children(process, &descendants);
    for (size_t i = 0; i < descendants.count; i++) {
        AUTO(process_closep) struct process *child = NULL;
        if (!error_failed(process_open(descendants.items[i], &child)) &&
            remove_from_child(child, removal, deadline_ns))
            find_children(child, &descendants);
    }
    return NULL;
}
