// The engines for CPU time, page faults and mappings. The kernel sees all three, so they change
// nothing in the process.
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "record/engine/engine.h"
#include "record/engine/perfevent.h"

#define KERNEL_MINOR_BITS 20
#define FAULT_NS 60 // added to one that is not sampled

struct kernel_engine {
    struct engine base;
    struct collector *collector;
    uprobe_links links;
};

static struct error *stop(struct engine *base)
{
    uprobe_detach(&((struct kernel_engine *)base)->links);
    free(base);
    return NULL;
}

// Hands @engine over, unless attaching it has ended in @err.
static struct error *finish(struct kernel_engine *engine, struct error *err, struct engine **ret)
{
    if (err)
        stop(&engine->base);
    else
        *ret = &engine->base;
    return err;
}

static struct kernel_engine *engine_new(const struct engine_setup *setup)
{
    struct kernel_engine *engine = xzalloc(sizeof(*engine));
    engine->collector = setup->collector;
    collector_find_thread_pointer(setup->collector);
    collector_state(setup->collector)->seed = setup->seed;
    return engine;
}

static struct error *start_on_event(const struct engine_setup *setup, uint64_t event,
                                    uint64_t period, enum collector_program program,
                                    struct engine **ret)
{
    struct kernel_engine *engine = engine_new(setup);
    struct perfevent_request request = {setup->modules->process, event, period,
                                        collector_program_fd(setup->collector, program)};
    return finish(engine, perfevent_attach(&request, &engine->links, setup->warnings), ret);
}

static struct error *start_cpu(const struct engine_setup *setup, struct engine **ret)
{
    return start_on_event(setup, PERF_COUNT_SW_CPU_CLOCK, setup->tick_ns, PROGRAM_TICK, ret);
}

static struct error *start_faults(const struct engine_setup *setup, struct engine **ret)
{
    return start_on_event(setup, PERF_COUNT_SW_PAGE_FAULTS, 1, PROGRAM_FAULT, ret);
}

// By its number in its own PID namespace, since ours may not be the kernel's.
static struct error *name_target(const struct process *process, struct collector *collector)
{
    struct process_status status;
    struct stat space;
    TRY(process_read_status(process, process->pid, &status));
    if (fstatat(process->dir_fd, "ns/pid", &space, 0) != 0)
        return error_os(errno, "cannot find the PID namespace of process %d", process->pid);

    volatile struct collector_state *state = collector_state(collector);
    state->pid_space_device =
        (uint64_t)major(space.st_dev) << KERNEL_MINOR_BITS | minor(space.st_dev);
    state->pid_space_inode = space.st_ino;
    state->inner_pid = (uint64_t)(status.inner_pid ? status.inner_pid : process->pid);
    return NULL;
}

static struct error *attach_tracepoint(struct kernel_engine *engine, const char *name,
                                       enum collector_program program)
{
    int fd = bpf_raw_tracepoint_open(name, collector_program_fd(engine->collector, program));
    if (fd < 0)
        return error_os(errno, "cannot attach to the kernel's tracepoint %s", name);
    VEC_PUSH(&engine->links, fd);
    return NULL;
}

static struct error *start_mmap(const struct engine_setup *setup, struct engine **ret)
{
    TRY(name_target(setup->modules->process, setup->collector));
    struct kernel_engine *engine = engine_new(setup);
    struct error *err = attach_tracepoint(engine, "sys_enter", PROGRAM_CALL_START);
    return finish(engine, err ? err : attach_tracepoint(engine, "sys_exit", PROGRAM_CALL_END), ret);
}

static struct error *steer(struct engine *base, const struct sampling_plan *plan)
{
    collector_state(((struct kernel_engine *)base)->collector)->plan = *plan;
    return NULL;
}

static struct error *poll(struct engine *base, struct engine_status *ret)
{
    struct collector *collector = ((struct kernel_engine *)base)->collector;
    *ret = (struct engine_status){
        .samples = collector_state(collector)->samples,
        .saw_calls = collector_counters(collector).draws > 0,
    };
    return NULL;
}

#define KERNEL_ENGINE(...)                                      \
    {                                                           \
        __VA_ARGS__, .steer = steer, .poll = poll, .stop = stop \
    }

const struct engine_ops engine_cpu =
    KERNEL_ENGINE(.name = "cpu", .start = start_cpu, .programs = 1U << PROGRAM_TICK);
const struct engine_ops engine_faults =
    KERNEL_ENGINE(.name = "faults", .start = start_faults, .programs = 1U << PROGRAM_FAULT,
                  .untrapped_ns = FAULT_NS);
const struct engine_ops engine_mmap =
    KERNEL_ENGINE(.name = "mmap", .start = start_mmap,
                  .programs = 1U << PROGRAM_CALL_START | 1U << PROGRAM_CALL_END);
