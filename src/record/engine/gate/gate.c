#include "record/engine/gate/gate.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/range.h"
#include "image/stub.h"
#include "process/budget.h"
#include "process/pagemap.h"
#include "record/engine/gate/entries.h"
#include "record/engine/gate/place.h"
#include "record/engine/gate/removal.h"

#define DATA_ADDR(gate, field) \
    ((gate)->region.addr + GATE_CODE_BYTES + offsetof(struct gate_data, field))

#define MOST_FORESEEN_SAMPLES 8192 // until the next plan

_Static_assert(GATE_MAGIC == MODULES_GATE_MAGIC, "readers of cores know the data by it");

struct gate {
    const struct process *process;
    const struct modules *modules;
    gate_entries entries;
    struct gate_host host;
    union gate_code code;
    struct gate_region region;
    const struct gate *sibling;
    inject_slots slots;
    int fd; // the locked memfd; -1 until the gate is mapped
    uint8_t generation;
    uint64_t stack_bytes;
    struct pause_limit *pauses;
    int shared_fd;       // the shared part of the data, or -1
    bool is_paid_for;    // by heapsnap,
    uint64_t paid_bytes; // and so much of it by now
};

struct error *gate_check_unused(const struct process *process)
{
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(process, &maps));
    VEC_FOREACH (mapping, &maps.list) {
        AUTO(closep) int fd = -1;
        struct error *err =
            region_is_gate(mapping) ? region_lock(process, mapping->start, &fd) : NULL;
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

static bool has_gap(const struct maps *maps, struct gate_region region)
{
    uint64_t start = region.addr + GATE_CODE_BYTES;
    size_t next = RANGE_SEARCH(&maps->list, start);
    return next == maps->list.count ||
           maps->list.items[next].start >= start + gate_data_bytes(region.size);
}

// The code that an earlier run left is used again if its data is still there, or has room.
static struct error *find_data(struct gate *gate, const struct maps *maps, uint64_t addr, bool *ret)
{
    struct gate_region region = {addr, gate->region.size, false};
    if (!has_gap(maps, region))
        region.size = GATE_SMALL;
    if (!(*ret = has_gap(maps, region))) {
        AUTO(maps_free) struct maps details = {0};
        TRY(maps_read_details(gate->process, &details));
        region = region_at(&details, addr);
        *ret = region.has_data;
    }
    if (*ret)
        gate->region = region;
    return NULL;
}

// Leaves gate->fd at -1 if there is none to take over.
static struct error *adopt_region(struct gate *gate, const struct maps *maps)
{
    VEC_FOREACH (mapping, &maps->list) {
        if (!region_is_gate(mapping) || is_siblings(gate, mapping->start) ||
            error_failed(gate_code_build(&gate->entries, &gate->host, mapping->start, &gate->code)))
            continue;
        AUTO(closep) int fd = -1;
        bool fits = false;
        TRY(region_lock(gate->process, mapping->start, &fd));
        if (region_can_hold(fd, &gate->code))
            TRY(find_data(gate, maps, mapping->start, &fits));
        if (fits) {
            gate->fd = TAKE_FD(fd);
            break;
        }
    }
    return NULL;
}

static struct error *choose_region(struct gate *gate, const struct maps *maps)
{
    struct place_request request = {
        .low = UINT64_MAX,
        .heap_base = gate->process->heap_base,
        .stack_limit = headroom_stack_limit(gate->process),
    };
    VEC_FOREACH (entry, &gate->entries) {
        request.low = MIN(request.low, entry->addr);
        request.high = MAX(request.high, entry->slot ? entry->addr : entry->patch.end);
    }
    if (request.high - request.low > 2 * GIB)
        return error_new(ERR_UNSAFE, "its allocator is spread over files that lie far apart");
    for (int size = gate->region.size; size >= GATE_SMALL; size--) {
        request.bytes = GATE_CODE_BYTES + gate_data_bytes(size);
        gate->region = (struct gate_region){place_find(maps, &request), size, false};
        if (gate->region.addr)
            return gate_code_build(&gate->entries, &gate->host, gate->region.addr, &gate->code);
    }
    return error_new(ERR_UNSAFE, "it has no free address space near its allocator");
}

// The gate pushes return addresses of its own, which a shadow stack would not accept.
static struct error *check_threads(const struct process *process)
{
    struct process_status status;
    TRY(process_read_status_of_all(process, &status));
    return status.shadow_stack ? error_new(ERR_UNSAFE, "it runs with a shadow stack") : NULL;
}

static bool is_libcs_start(const char *symbol)
{
    return strcmp(symbol, "__libc_start_main") == 0;
}

// The gate reads the first word there. A static program that has just been started has none yet,
// but its libc sets one before anything is allocated.
static struct error *check_thread_pointer(const struct gate *gate,
                                          const struct paused_thread *thread)
{
    if (REGS_NATIVE(thread->regs, REGS_THREAD_POINTER))
        return NULL;
    AUTO(vec_freep) binary_symbols found = {0};
    VEC_FOREACH (module, &gate->modules->loaded)
        binary_find_symbols(module->binary, SHT_SYMTAB, STT_FUNC, is_libcs_start, &found);
    return found.count && thread->tid == gate->process->pid
               ? NULL
               : error_new(ERR_UNSAFE, "its thread %d has no thread pointer", thread->tid);
}

static struct error *plant_paused(struct pause *pause, void *context)
{
    struct gate *gate = context;
    VEC_FOREACH (thread, &pause->threads) {
        TRY(check_thread_pointer(gate, thread));
        uint64_t bytes = gate->process->stack_base - REGS_NATIVE(thread->regs, REGS_SP);
        gate->stack_bytes = bytes <= MAX_STACK_BYTES ? bytes : gate->stack_bytes;
    }

    bool is_new = gate->fd < 0;
    if (is_new) // only now is a gap sure to stay free
        TRY(choose_region(gate, &pause->maps));
    TRY(entries_check(gate->process, &gate->entries, !is_new));
    TRY(entries_check_unvisited(pause, &gate->entries));

    TRY(gate->region.has_data ? region_wipe(pause, &gate->slots, gate->region)
                              : region_map(pause, &gate->slots, gate->region, is_new));
    gate->region.has_data = true;
    closep(&gate->shared_fd);
    gate->shared_fd = region_open_shared(gate->process, gate->region);
    TRY(process_write(gate->process, DATA_ADDR(gate, presence), &(uint64_t){GATE_MAGIC},
                      sizeof(uint64_t)));
    if (is_new)
        TRY(region_lock(gate->process, gate->region.addr, &gate->fd));
    TRY(region_fill(gate->process, gate->region.addr, gate->fd, &gate->code));
    TRY(host_prepare(gate->process, &gate->host));
    return entries_divert(pause, &gate->entries);
}

static void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    budget_add_kernel_bytes(-(int64_t)gate->paid_bytes);
    closep(&gate->shared_fd);
    closep(&gate->fd);
    free(gate->entries.items);
    free(gate->slots.items);
    free(gate);
}
DEFINE_CLEANUP(struct gate *, gate_free)

struct error *gate_plant(const struct modules *modules, gate_entries *entries,
                         const struct gate *sibling, struct pause_limit *pauses, struct gate **ret)
{
    AUTO(gate_freep) struct gate *gate = xzalloc(sizeof(*gate));
    gate->process = modules->process;
    gate->modules = modules;
    gate->entries = TAKE_LEAVING(*entries, (gate_entries){0});
    gate->sibling = sibling;
    gate->fd = gate->shared_fd = -1;
    gate->pauses = pauses;

    AUTO(vec_freep) address_list islands = {0};
    VEC_FOREACH (entry, &gate->entries)
        VEC_PUSH(&islands, entry->patch.island);
    gate->host = host_find(modules, gate->entries.items[0].addr, &islands);

    // Whatever can be found wrong without a pause is found before it.
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(gate->process, &maps));
    TRY(region_check_access(gate->process, &maps, gate->entries.items[0].addr));
    TRY(check_threads(gate->process));
    AUTO(headroom_close) struct headroom room;
    headroom_open(gate->process->live_tid, &room);
    TRY(region_choose_size(gate->process, &room, &gate->region.size));
    gate->is_paid_for = headroom_has_own_limit(&room);
    TRY(adopt_region(gate, &maps));
    if (gate->fd < 0)
        TRY(choose_region(gate, &maps));
    TRY(entries_check(gate->process, &gate->entries, gate->fd >= 0));
    TRY(stub_find_room(modules, &gate->slots));

    TRY(pause_run(gate->process, plant_paused, gate, pauses));
    *ret = TAKE(gate);
    return NULL;
}

uint64_t gate_stack_bytes(const struct gate *gate)
{
    return gate->stack_bytes;
}

int gate_file(const struct gate *gate, uint64_t *ret_nop_offset)
{
    *ret_nop_offset = gate->code.header.nop_offset;
    return gate->fd;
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
    if (nop != BREAKPOINT_BYTE)
        return error_new(ERR_UNSAFE, "the kernel did not put the uprobe on the gate");
    uint64_t size = gate->region.size;
    TRY(process_write(gate->process, DATA_ADDR(gate, size), &size, sizeof(size)));
    return process_write(gate->process, DATA_ADDR(gate, seed), &seed, sizeof(seed));
}

// A level of buckets begins to spill into the next at about one and a half samples a bucket.
static uint64_t bytes_for(enum gate_size size, uint64_t samples)
{
    uint64_t passed = 0, buckets = 1ULL << gate_level_bits(size, 0);
    for (unsigned level = 1;
         level < GATE_LEVELS && samples > passed * GATE_BUCKET_CELLS + buckets * 3 / 2; level++) {
        passed += buckets;
        buckets = 1ULL << gate_level_bits(size, level);
    }
    return (1 << GATE_FINE_BITS) + (passed + buckets) * sizeof(struct gate_bucket);
}

void gate_pay_ahead(struct gate *gate, uint64_t more_samples)
{
    int64_t count;
    if (!gate->is_paid_for || error_failed(process_read(gate->process, DATA_ADDR(gate, table.count),
                                                        &count, sizeof(count))))
        return;
    uint64_t bytes = bytes_for(gate->region.size,
                               (uint64_t)MAX(count, 0) + MIN(more_samples, MOST_FORESEEN_SAMPLES));
    if (bytes <= gate->paid_bytes || bytes - gate->paid_bytes > alloc_left_bytes() / 2 ||
        fallocate(gate->shared_fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes) != 0)
        return;
    budget_add_kernel_bytes((int64_t)(bytes - gate->paid_bytes));
    gate->paid_bytes = bytes;
}

struct error *gate_steer(struct gate *gate, const struct sampling_plan *plan, bool redraw)
{
    TRY(process_write(gate->process, DATA_ADDR(gate, plan), plan, sizeof(*plan)));
    return redraw ? write_generation(gate, gate->generation % UINT8_MAX + 1) : NULL;
}

struct error *gate_bequeath(const struct gate *gate, struct gate_heritage heritage,
                            uint64_t *ret_nop_offset)
{
    *ret_nop_offset = gate->code.header.heirs_nop_offset;
    return process_write(gate->process, gate->region.addr + offsetof(struct gate_header, heritage),
                         &heritage, sizeof(heritage));
}

struct error *gate_write_ranks(struct gate *gate, const struct sampling_origins *origins)
{
    return process_write(gate->process, DATA_ADDR(gate, origins.ranks), origins->ranks,
                         sizeof(origins->ranks));
}

struct error *gate_read_forgone(const struct gate *gate, struct sampling_origins *most)
{
    uint16_t kib[SAMPLING_ORIGINS];
    TRY(process_read(gate->process, DATA_ADDR(gate, origins.forgone_kib), kib, sizeof(kib)));
    for (size_t i = 0; i < SAMPLING_ORIGINS; i++)
        most->forgone_kib[i] = MAX(most->forgone_kib[i], kib[i]);
    return NULL;
}

struct error *gate_read_counters(const struct gate *gate, struct gate_counters *ret)
{
    uint64_t generation;
    TRY(process_read(gate->process, DATA_ADDR(gate, counters), ret, sizeof(*ret)));
    TRY(process_read(gate->process, DATA_ADDR(gate, generation), &generation, sizeof(generation)));
    return generation ? NULL : error_new(ERR_UNSAFE, "the kernel took the uprobe off the gate");
}

uint64_t gate_resident_bytes(const struct gate *gate)
{
    AUTO(closep) int fd = -1;
    AUTO(vec_freep) range_list touched = {0};
    uint64_t start = gate->region.addr + GATE_CODE_BYTES;
    struct range data = {start, start + gate_data_bytes(gate->region.size)};
    if (error_failed(pagemap_open(gate->process, &fd)))
        return 0;
    pagemap_find_touched(fd, data, &touched);
    return process_memory_gone(gate->process) ? 0 : range_list_overlap(&touched, data);
}

struct error *gate_remove(struct gate *gate, string_list *warnings)
{
    const struct gate_entry *lost = entries_find_ungated(gate->process, &gate->entries);
    if (lost && !process_memory_gone(gate->process))
        string_list_add(warnings,
                        "%s has lost its jump to the gate, as when its library is loaded anew, and "
                        "its calls since then are missing",
                        lost->name);
    struct error *err = write_generation(gate, 0);
    if (!err || err->code == ERR_GONE) {
        error_free(err);
        err =
            removal_run(gate->process, &(struct removal){&gate->entries, &gate->code, gate->region,
                                                         &gate->slots, gate->pauses, warnings});
    }

    // A child that is out of reach, or outlives the process, would keep the pages.
    fallocate(gate->shared_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              (off_t)gate_data_bytes(gate->region.size));
    gate_free(gate);
    return err;
}
