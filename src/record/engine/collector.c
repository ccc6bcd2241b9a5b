#include "record/engine/collector.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embed.h"
#include "process/budget.h"

#define EVENTS_PER_CLOCK_CHECK 256

// In the kernel, with its share of the hash table.
#define LIVE_ENTRY_BYTES 96
#define CALL_ENTRY_BYTES 144
#define PROGRAMS_BYTES (512 * KIB)

EMBED(collector_object, "generated/record.bpf.o");

struct collector {
    const struct process *process;
    struct bpf_object *object;
    bool session;
    int program_fds[PROGRAM_COUNT];
    int live_fd, counters_fd;
    struct collector_state *state;
    struct ring_buffer *ring;
    uprobe_links own_links, links;
    struct trap_costs trap_costs;
    collector_handler *handler;
    void *context;
    uint64_t deadline_ns, events, kernel_bytes;
};

static const char *const program_names[PROGRAM_COUNT] = {
    [PROGRAM_GATE] = "on_gate",
    [PROGRAM_CALL] = "on_call",
    [PROGRAM_LOADER] = "on_loader",
    [PROGRAM_CALIBRATION] = "on_calibration",
    [PROGRAM_TICK] = "on_tick",
    [PROGRAM_FAULT] = "on_fault",
    [PROGRAM_CALL_START] = "on_call_start",
    [PROGRAM_CALL_END] = "on_call_end",
};

static struct bpf_map *find_map(const struct collector *collector, const char *name)
{
    return bpf_object__find_map_by_name(collector->object, name);
}

static struct error *explain_load_failure(int errnum)
{
    const char *remedy = "heapsnap needs Linux 5.15 or later, with CONFIG_BPF_SYSCALL and "
                         "CONFIG_UPROBE_EVENTS, and CONFIG_DEBUG_INFO_BTF for any --type but heap; "
                         "HEAPSNAP_DEBUG=1 shows the details";
    if (errnum == EPERM && geteuid() != 0)
        remedy = "run heapsnap as root, with sudo";
    else if (errnum == EPERM)
        remedy = "root needs CAP_BPF and CAP_PERFMON, and no seccomp filter against bpf(); run "
                 "heapsnap on the host, or in a privileged container";
    return error_new(ERR_UNSUPPORTED, "cannot load BPF programs (%s): %s", strerror(errnum),
                     remedy);
}

static struct error *load(struct collector *collector, const struct collector_options *options)
{
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "heapsnap");
    collector->object = bpf_object__open_mem(
        collector_object, (size_t)(collector_object_end - collector_object), &open_options);
    if (!collector->object)
        return explain_load_failure(errno);

    struct collector_constants constants = {
        .ring_bytes = options->ring_bytes,
        .max_stack_bytes = options->stack_bytes ?: USUAL_STACK_BYTES,
        .whole_stack_bytes = options->stack_bytes ?: MIN(MAX_STACK_BYTES, options->ring_bytes / 8),
        .main_stack_base = collector->process->stack_base,
        .sessions = collector->session,
    };
    bpf_map__set_initial_value(find_map(collector, ".rodata"), &constants, sizeof(constants));
    bpf_map__set_max_entries(find_map(collector, "events"), (uint32_t)options->ring_bytes);
    bpf_map__set_max_entries(find_map(collector, "live"), options->max_live);
    bpf_map__set_max_entries(find_map(collector, "pending"), options->max_calls);

    unsigned wanted =
        options->programs ? options->programs : 1U << PROGRAM_GATE | 1U << PROGRAM_CALL;
    wanted |= 1U << PROGRAM_LOADER | 1U << PROGRAM_CALIBRATION;
    struct bpf_program *programs[PROGRAM_COUNT];
    for (size_t i = 0; i < PROGRAM_COUNT; i++) {
        programs[i] = bpf_object__find_program_by_name(collector->object, program_names[i]);
        bpf_program__set_autoload(programs[i], wanted >> i & 1);
        if (collector->session && i < PROGRAM_TICK)
            bpf_program__set_expected_attach_type(programs[i], UPROBE_SESSION_ATTACH_TYPE);
    }
    if (bpf_object__load(collector->object) != 0)
        return explain_load_failure(errno);
    for (size_t i = 0; i < PROGRAM_COUNT; i++)
        collector->program_fds[i] = bpf_program__fd(programs[i]);

    return calibrate_traps(collector->program_fds[PROGRAM_CALIBRATION], collector->session,
                           &collector->own_links, &collector->trap_costs);
}

static int on_event(void *context, void *data, size_t bytes)
{
    struct collector *collector = context;
    collector->handler(collector->context, data, bytes);

    // libbpf would read for as long as events keep coming. A load takes a thousand times longer.
    bool is_load = ((const struct event *)data)->kind == EVENT_LOAD;
    bool late = (++collector->events % EVENTS_PER_CLOCK_CHECK == 0 || is_load) &&
                clock_now_ns() > collector->deadline_ns;
    return late ? -ETIME : 0;
}

uint64_t collector_kernel_bytes(const struct collector_options *options)
{
    return options->ring_bytes + (uint64_t)options->max_live * LIVE_ENTRY_BYTES +
           (uint64_t)options->max_calls * CALL_ENTRY_BYTES + PROGRAMS_BYTES;
}

struct error *collector_open(const struct process *process, const struct collector_options *options,
                             collector_handler *handler, void *context, struct collector **ret)
{
    AUTO(collector_closep) struct collector *collector = xzalloc(sizeof(*collector));
    collector->process = process;
    collector->handler = handler;
    collector->context = context;
    if (!getenv("HEAPSNAP_DEBUG"))
        libbpf_set_print(NULL);

    // Whether the kernel has uprobe sessions shows only when one is attached. They never fire in a
    // process whose main thread has exited.
    collector->session =
        !getenv("HEAPSNAP_NO_UPROBE_SESSIONS") && process->live_tid == process->pid;
    struct error *err = load(collector, options);
    if (err && collector->session) {
        error_free(err);
        bpf_object__close(TAKE(collector->object));
        collector->session = false;
        err = load(collector, options);
    }
    if (err)
        return err;

    budget_add_kernel_bytes((int64_t)(collector->kernel_bytes = collector_kernel_bytes(options)));
    collector->live_fd = bpf_map__fd(find_map(collector, "live"));
    collector->counters_fd = bpf_map__fd(find_map(collector, "counters"));
    void *state = mmap(NULL, sizeof(*collector->state), PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(find_map(collector, ".bss")), 0);
    if (state == MAP_FAILED)
        return error_os(errno, "cannot map the BPF programs' variables");
    collector->state = state;
    collector->ring =
        ring_buffer__new(bpf_map__fd(find_map(collector, "events")), on_event, collector, NULL);
    if (!collector->ring)
        return error_os(errno, "cannot map the BPF ring");

    *ret = TAKE(collector);
    return NULL;
}

void collector_release(struct collector *collector)
{
    collector_detach(collector);
    uprobe_detach(&collector->own_links);
    ring_buffer__free(TAKE(collector->ring));
    bpf_object__close(TAKE(collector->object));
    collector->live_fd = collector->counters_fd = -1;
    budget_add_kernel_bytes(-(int64_t)TAKE_LEAVING(collector->kernel_bytes, 0));
}

void collector_close(struct collector *collector)
{
    if (!collector)
        return;
    collector_release(collector);
    if (collector->state)
        munmap(collector->state, sizeof(*collector->state));
    free(collector);
}

volatile struct collector_state *collector_state(struct collector *collector)
{
    return collector->state;
}

// The byte offset of @member in struct @name, or -1.
static int64_t member_offset(const struct btf *btf, const char *name, const char *member)
{
    int32_t id = btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT);
    const struct btf_type *type = id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;
    for (uint32_t i = 0; type && i < btf_vlen(type); i++) {
        if (strcmp(btf__name_by_offset(btf, btf_members(type)[i].name_off), member) == 0)
            return btf_member_bit_offset(type, i) / 8;
    }
    return -1;
}

void collector_find_thread_pointer(struct collector *collector)
{
    struct btf *btf = btf__load_vmlinux_btf();
    if (!btf)
        return;
    int64_t thread = member_offset(btf, "task_struct", "thread");
    int64_t base = member_offset(btf, "thread_struct", "fsbase");
    if (thread >= 0 && base >= 0)
        collector->state->thread_pointer_offset = (uint64_t)(thread + base);
    btf__free(btf);
}

struct error *collector_attach(struct collector *collector, enum collector_program program,
                               int file_fd, const struct uprobe *probes, size_t count)
{
    struct uprobe_request request = {collector->program_fds[program],
                                     collector->session,
                                     collector->process->live_tid,
                                     file_fd,
                                     probes,
                                     count};
    return uprobe_attach(&request, &collector->links);
}

int collector_program_fd(const struct collector *collector, enum collector_program program)
{
    return collector->program_fds[program];
}

void collector_detach(struct collector *collector)
{
    uprobe_detach(&collector->links);
}

int collector_fd(const struct collector *collector)
{
    return ring_buffer__epoll_fd(collector->ring);
}

bool collector_drain(struct collector *collector, uint64_t deadline_ns)
{
    collector->deadline_ns = deadline_ns;
    return ring_buffer__consume(collector->ring) >= 0;
}

struct collector_counters collector_counters(const struct collector *collector)
{
    enum {
        FIELDS = sizeof(struct collector_counters) / sizeof(__u64)
    };
    union {
        struct collector_counters counters;
        __u64 fields[FIELDS];
    } sum = {0};

    int cpus = libbpf_num_possible_cpus();
    uint32_t zero = 0;
    AUTO(freep) __u64 *all = xcalloc((size_t)MAX(cpus, 1), sizeof(sum));
    if (cpus > 0 && bpf_map_lookup_elem(collector->counters_fd, &zero, all) == 0) {
        for (size_t i = 0; i < (size_t)cpus * FIELDS; i++)
            sum.fields[i % FIELDS] += all[i];
    }
    return sum.counters;
}

const struct trap_costs *collector_trap_costs(const struct collector *collector)
{
    return &collector->trap_costs;
}

bool collector_is_live(const struct collector *collector, uint64_t address)
{
    uint8_t rank;
    return bpf_map_lookup_elem(collector->live_fd, &address, &rank) == 0;
}

void collector_forget(struct collector *collector, uint64_t address, uint32_t floor_rank)
{
    uint8_t rank;
    if (bpf_map_lookup_elem(collector->live_fd, &address, &rank) == 0 && rank < floor_rank)
        bpf_map_delete_elem(collector->live_fd, &address);
}
