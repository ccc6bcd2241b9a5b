#include "gate/gate.h"

#include <string.h>
#include <sys/resource.h>

#include "base/file.h"
#include "gate/place.h"
#include "gate/region.h"
#include "image/stub.h"
#include "process/sigframe.h"

#define DATA_ADDR(gate, field) \
    ((gate)->region.addr + GATE_CODE_BYTES + offsetof(struct gate_data, field))

struct gate {
    const struct process *process;
    gate_entries entries;
    union gate_code code;
    struct gate_region region;
    const struct gate *sibling;
    uint64_t stub_addr;
    int fd; // the locked memfd; -1 until the gate is mapped
    uint8_t generation;
    uint64_t *longest_pause_ns;
};

enum entry_state {
    ENTRY_ORIGINAL,
    ENTRY_GATED,
    ENTRY_FOREIGN
};

static const uint8_t *original_bytes(const struct gate_entry *entry)
{
    return entry->patch.original + (entry->patch.site - entry->addr);
}

static struct error *read_state(const struct gate *gate, const struct gate_entry *entry,
                                enum entry_state *ret)
{
    uint8_t found[sizeof(entry->patch.original)];
    size_t bytes = entry->patch.end - entry->addr, site = entry->patch.site - entry->addr;
    TRY(process_read(gate->process, entry->addr, found, bytes));

    if (memcmp(found + site, entry->jump, X86_JUMP_BYTES) == 0)
        *ret = ENTRY_GATED;
    else
        *ret = memcmp(found, entry->patch.original, bytes) == 0 ? ENTRY_ORIGINAL : ENTRY_FOREIGN;
    return NULL;
}

// Saving another tool's breakpoint as an original byte would kill the process when it is put back.
static struct error *check_entries(const struct gate *gate)
{
    VEC_FOREACH (entry, &gate->entries) {
        enum entry_state state;
        TRY(read_state(gate, entry, &state));
        if (state == ENTRY_FOREIGN || (state == ENTRY_GATED && gate->fd < 0))
            return error_new(ERR_UNSAFE,
                             "the first bytes of %s differ from the file's, as under another "
                             "tool's probe or hook",
                             entry->name);
    }
    return NULL;
}

struct error *gate_check_unused(const struct process *process)
{
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(process, &maps));
    VEC_FOREACH (mapping, &maps.list) {
        AUTO(closep) int fd = -1;
        struct gate_region region;
        struct error *err = region_is_gate(&maps, mapping, &region)
                                ? region_lock(process, mapping->start, &fd)
                                : NULL;
        if (err && err->code == ERR_BUSY)
            return err;
        error_free(err);
    }
    return NULL;
}

static bool is_siblings(const struct gate *gate, uint64_t addr)
{
    while ((gate = gate->sibling) && gate->region.addr != addr)
        ;
    return gate != NULL;
}

// Leaves gate->fd at -1 if there is none to take over.
static struct error *adopt_region(struct gate *gate, const struct maps *maps)
{
    VEC_FOREACH (mapping, &maps->list) {
        struct gate_region region;
        if (!region_is_gate(maps, mapping, &region) || is_siblings(gate, region.addr) ||
            error_failed(gate_code_build(&gate->entries, region, &gate->code)))
            continue;
        AUTO(closep) int fd = -1;
        TRY(region_lock(gate->process, mapping->start, &fd));
        if (region_can_hold(fd, &gate->code)) {
            gate->region = region;
            gate->fd = TAKE_FD(fd);
            break;
        }
    }
    return NULL;
}

static struct error *choose_region(struct gate *gate, const struct maps *maps)
{
    struct rlimit stack = {RLIM_INFINITY, RLIM_INFINITY};
    prlimit(gate->process->pid, RLIMIT_STACK, NULL, &stack);
    struct place_request request = {
        .low = UINT64_MAX,
        .heap_base = gate->process->heap_base,
        .stack_limit = stack.rlim_cur,
    };
    VEC_FOREACH (entry, &gate->entries) {
        request.low = MIN(request.low, entry->addr);
        request.high = MAX(request.high, entry->patch.end);
    }
    if (request.high - request.low > 2 * GIB)
        return error_new(ERR_UNSAFE, "its allocator is spread over files that lie far apart");
    for (enum gate_size size = GATE_LARGE; size <= GATE_SMALL; size++) {
        request.bytes = GATE_CODE_BYTES + gate_data_bytes(size);
        gate->region = (struct gate_region){place_find(maps, &request), size};
        if (gate->region.addr)
            return gate_code_build(&gate->entries, gate->region, &gate->code);
    }
    return error_new(ERR_UNSAFE, "it has no free address space near its allocator");
}

static uint64_t redirect(const struct gate *gate, uint64_t pc)
{
    VEC_FOREACH (entry, &gate->entries) {
        uint64_t moved = x86_patch_redirect(&entry->patch, pc);
        if (moved)
            return moved;
    }
    return 0;
}

// A thread that is inside the bytes to be replaced, or will return there from a signal handler,
// goes on in the gate's copy of them instead.
static struct error *move_threads_out(const struct gate *gate, struct pause *pause)
{
    VEC_FOREACH (thread, &pause->threads) {
        uint64_t moved = redirect(gate, thread->regs.rip);
        if (moved) {
            thread->regs.rip = moved;
            TRY(pause_store_registers(thread));
        }
    }
    AUTO(vec_freep) sigframe_list frames = {0};
    sigframe_find_all(pause, &frames);
    VEC_FOREACH (frame, &frames) {
        uint64_t moved = redirect(gate, frame->pc);
        if (moved)
            TRY(process_write(gate->process, frame->pc_addr, &moved, sizeof(moved)));
    }
    return NULL;
}

static struct error *restore_entries(const struct gate *gate)
{
    VEC_FOREACH (entry, &gate->entries) {
        enum entry_state state;
        TRY(read_state(gate, entry, &state));
        if (state == ENTRY_GATED)
            TRY(process_write(gate->process, entry->patch.site, original_bytes(entry),
                              X86_JUMP_BYTES));
    }
    return NULL;
}

static struct error *plant_paused(struct pause *pause, void *context)
{
    struct gate *gate = context;
    if (gate->fd >= 0) {
        TRY(check_entries(gate));
        TRY(region_wipe(pause, gate->stub_addr, gate->region));
    } else {
        // Only now is a gap sure to stay free.
        TRY(maps_read(gate->process, &pause->maps));
        TRY(choose_region(gate, &pause->maps));
        TRY(check_entries(gate));
        TRY(region_map(pause, gate->stub_addr, gate->region));
        TRY(region_lock(gate->process, gate->region.addr, &gate->fd));
    }
    TRY(region_fill(gate->fd, &gate->code));
    TRY(move_threads_out(gate, pause));

    VEC_FOREACH (entry, &gate->entries) {
        struct error *err =
            process_write(gate->process, entry->patch.site, entry->jump, X86_JUMP_BYTES);
        if (err) {
            error_free(restore_entries(gate));
            return err;
        }
    }
    return NULL;
}

static void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    closep(&gate->fd);
    free(gate->entries.items);
    free(gate);
}
DEFINE_CLEANUP(struct gate *, gate_free)

struct error *gate_plant(const struct modules *modules, gate_entries *entries,
                         const struct gate *sibling, uint64_t *longest_pause_ns, struct gate **ret)
{
    AUTO(gate_freep) struct gate *gate = xzalloc(sizeof(*gate));
    gate->process = modules->process;
    gate->entries = TAKE_LEAVING(*entries, (gate_entries){0});
    gate->sibling = sibling;
    gate->fd = -1;
    gate->longest_pause_ns = longest_pause_ns;

    // Whatever can be found wrong without a pause is found before it.
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(gate->process, &maps));
    TRY(region_check_access(gate->process, &maps, gate->entries.items[0].addr));
    TRY(adopt_region(gate, &maps));
    if (gate->fd < 0)
        TRY(choose_region(gate, &maps));
    TRY(check_entries(gate));
    TRY(stub_find_room(modules, &gate->stub_addr));

    TRY(pause_run(gate->process, plant_paused, gate, longest_pause_ns));
    *ret = TAKE(gate);
    return NULL;
}

int gate_file(const struct gate *gate, uint64_t *ret_nop_offset)
{
    *ret_nop_offset = gate->code.header.nop_offset;
    return gate->fd;
}

uint64_t gate_address(const struct gate *gate)
{
    return gate->region.addr;
}

// It is one byte, so that no thread sees half of a change.
static struct error *write_generation(struct gate *gate, uint8_t generation)
{
    gate->generation = generation;
    return process_write(gate->process, DATA_ADDR(gate, generation) + GATE_GENERATION_SHIFT / 8,
                         &generation, sizeof(generation));
}

struct error *gate_arm(struct gate *gate, uint64_t seed)
{
    uint8_t nop;
    TRY(process_read(gate->process, gate->region.addr + gate->code.header.nop_offset, &nop,
                     sizeof(nop)));
    if (nop != X86_INT3)
        return error_new(ERR_UNSAFE, "the kernel did not put the uprobe on the gate");
    return process_write(gate->process, DATA_ADDR(gate, seed), &seed, sizeof(seed));
}

struct error *gate_steer(struct gate *gate, const struct sampling_plan *plan, bool redraw)
{
    TRY(process_write(gate->process, DATA_ADDR(gate, plan), plan, sizeof(*plan)));
    return redraw ? write_generation(gate, gate->generation % UINT8_MAX + 1) : NULL;
}

struct error *gate_read_counters(const struct gate *gate, struct gate_counters *ret)
{
    uint64_t generation;
    TRY(process_read(gate->process, DATA_ADDR(gate, counters), ret, sizeof(*ret)));
    TRY(process_read(gate->process, DATA_ADDR(gate, generation), &generation, sizeof(generation)));
    return generation ? NULL : error_new(ERR_UNSAFE, "the kernel took the uprobe off the gate");
}

static struct error *remove_paused(struct pause *pause, void *context)
{
    struct gate *gate = context;
    TRY(restore_entries(gate));

    // The process may have tightened its seccomp filter since. It then merely keeps the memory.
    error_free(region_wipe(pause, gate->stub_addr, gate->region));
    return NULL;
}

struct error *gate_remove(struct gate *gate)
{
    struct error *err = write_generation(gate, 0);
    if (!err)
        err = pause_run(gate->process, remove_paused, gate, gate->longest_pause_ns);
    gate_free(gate);

    // A process that is gone has no gate left.
    if (err && err->code == ERR_GONE)
        error_free(TAKE(err));
    return err;
}
