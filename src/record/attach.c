#include "record/attach.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "process/headroom.h"
#include "record/engine/gate/gate.h"

#define LOADER_PATIENCE_NS NS_PER_S
#define LOADER_RETRY_MS 5
#define TURN_PATIENCE_MS 5000
#define TURN_RETRY_MS 50
#define SPARE_MAPPINGS 64
#define SPARE_BYTES MIB
#define GO_INTERVAL (128 * KIB) // a quarter of Go's own, for a recording is short

static struct error *look_for_allocator(struct recorder *recorder)
{
    const struct process *process = recorder->process;
    if (!recorder->options.pool.count)
        return allocator_find(process, &recorder->loader, &recorder->allocator,
                              &recorder->warnings);
    return error_wrap(pool_find(&recorder->options.pool, &recorder->loader, &recorder->allocator),
                      "cannot record the pool of %s (PID %d)", process->name, process->pid);
}

// A process that has only just started may not have its libraries yet.
static struct error *find_allocator(struct recorder *recorder)
{
    uint64_t deadline_ns = clock_now_ns() + LOADER_PATIENCE_NS;
    for (;;) {
        TRY(loader_read(recorder->modules, &recorder->loader));
        struct error *err = look_for_allocator(recorder);
        bool is_static = !binary_segment(recorder->loader.program.binary, PT_INTERP);
        if ((recorder->loader.settled && (!err || is_static || err->code == ERR_USAGE)) ||
            clock_now_ns() > deadline_ns)
            return err;

        error_free(err);
        loader_free(&recorder->loader);
        allocator_free(&recorder->allocator);
        string_list_free(&recorder->warnings);
        process_exited(recorder->process, LOADER_RETRY_MS);
        TRY(modules_scan(recorder->modules, true));
    }
}

static struct error *start_engine(struct recorder *recorder, const struct engine_ops *ops)
{
    struct engine_setup setup = {
        .modules = recorder->modules,
        .allocator = &recorder->allocator,
        .collector = recorder->collector,
        .seed = recorder->options.seed,
        .tick_ns = recorder->events.tick_ns,
        .pauses = &recorder->pauses,
        .warnings = &recorder->warnings,
    };
    recorder->engine_ops = ops;
    struct error *err = ops->start(&setup, &recorder->engine);
    if (err)
        collector_detach(recorder->collector);
    if (!err || !process_memory_gone(recorder->process))
        return err;
    error_free(err);
    return error_new(ERR_GONE, "process %d has exited or started another program",
                     recorder->process->pid);
}

static bool is_final(const struct error *err)
{
    return !err || err->code == ERR_GONE || err->code == ERR_BUSY;
}

static struct error *choose_engine(struct recorder *recorder)
{
    const struct process *process = recorder->process;
    const struct engine_ops *asked = recorder->options.engine;
    AUTO(error_freep) struct error *first = start_engine(recorder, asked ? asked : &engine_gate);
    if (is_final(first))
        return TAKE(first);
    if (asked)
        return error_new(first->code, "cannot use --engine %s on %s (PID %d): %s%s", asked->name,
                         process->name, process->pid, first->message,
                         asked == &engine_gate ? "; try --engine probe" : "");

    struct error *second = start_engine(recorder, &engine_probe);
    recorder->has_fallen_back = !second;
    if (!second)
        string_list_add(&recorder->warnings,
                        "using probes, which cost more, because the gate is not safe here: %s",
                        first->message);
    if (is_final(second))
        return second;
    return error_wrap(second, "cannot record %s (PID %d) safely; no gate: %s; no probes",
                      process->name, process->pid, first->message);
}

// The kernel maps a page for uprobes into the process, and that stays. So does the gate's code.
static struct error *check_space(const struct process *process)
{
    struct headroom_space space;
    TRY(headroom_find_space(process, &space));
    if (space.mappings < SPARE_MAPPINGS)
        return error_new(ERR_UNSAFE,
                         "%s (PID %d) has only %s left under vm.max_map_count, and a recording "
                         "would take some for good; raise that, or use census and leaks",
                         process->name, process->pid,
                         units_count_of((double)space.mappings, "mapping").text);
    if (space.bytes < SPARE_BYTES)
        return error_new(ERR_UNSAFE,
                         "%s (PID %d) has only %s left under %s, and a recording would take some "
                         "for good; raise that, or use census and leaks",
                         process->name, process->pid, units_size((double)space.bytes).text,
                         space.reason);
    return NULL;
}

// A debugger has a breakpoint of its own in the same place.
static bool follow_loader(struct recorder *recorder)
{
    uint64_t addr = recorder->loader.breakpoint_addr;
    const struct module *module = modules_find(recorder->modules, addr);
    struct process_status status;
    if (!module || !module->binary->elf ||
        error_failed(process_read_status_of_all(recorder->process, &status)) || status.tracer_pid ||
        error_failed(check_space(recorder->process)))
        return false;

    collector_state(recorder->collector)->loader_debug_addr = recorder->loader.debug_addr;
    struct uprobe probe = {.file_offset = binary_file_offset(module->binary, addr - module->bias)};
    return !error_failed(
        collector_attach(recorder->collector, PROGRAM_LOADER, module->binary->fd, &probe, 1));
}

static void warn_of_unread_files(struct recorder *recorder)
{
    VEC_FOREACH (module, &recorder->modules->loaded) {
        if (module->binary->fd < 0)
            string_list_add(&recorder->warnings,
                            "cannot open %s, so stacks will end there; a file that was deleted or "
                            "replaced takes CAP_CHECKPOINT_RESTORE",
                            module->binary->path);
    }
}

// A sample on a Go thread's system stack has its callers on a goroutine's.
static void follow_goroutines(struct recorder *recorder)
{
    AUTO(golang_close) struct golang go = {0};
    if (!pclntab_is_expected(recorder->loader.program.binary))
        return;
    AUTO(error_freep)
    struct error *err = golang_open_process(recorder->process, &recorder->loader.program, &go);
    if (err) {
        string_list_add(&recorder->warnings, "its Go frames may be cut short or have no names: %s",
                        err->message);
        return;
    }
    volatile struct collector_state *state = collector_state(recorder->collector);
    state->go_thread_slot = (uint64_t)golang_find_thread_slot(&go);
    state->go_current_offset = golang_current_goroutine_offset(&go);
}

// The workers of a serve that was killed take a moment to remove their gate.
static struct error *await_turn(const struct recorder *recorder)
{
    for (int waited_ms = 0;; waited_ms += TURN_RETRY_MS) {
        struct error *err = gate_check_unused(recorder->process);
        if (!err || !recorder->options.is_continuous || waited_ms >= TURN_PATIENCE_MS)
            return err;
        error_free(err);
        process_exited(recorder->process, TURN_RETRY_MS);
    }
}

static struct error *attach_engine(struct recorder *recorder,
                                   const struct collector_options *collector_options)
{
    const struct engine_ops *fixed = record_types[recorder->options.type].engine;
    if (fixed) {
        TRY(loader_read(recorder->modules, &recorder->loader));
    } else {
        TRY(find_allocator(recorder));
        TRY(await_turn(recorder));
        TRY(check_space(recorder->process));
    }
    TRY(collector_open(recorder->process, collector_options, events_handle, &recorder->events,
                       &recorder->collector));
    TRY(fixed ? start_engine(recorder, fixed) : choose_engine(recorder));
    follow_goroutines(recorder);
    VEC_FOREACH (binary, &recorder->modules->binaries)
        binary_drop_code(*binary);

    // What was loaded since the first scan is in this one, or will come as an event.
    recorder->events.follows_loader = follow_loader(recorder) || !recorder->loader.debug_addr;
    TRY(modules_scan(recorder->modules, true));
    if (!recorder->events.follows_loader)
        string_list_add(&recorder->warnings, "cannot watch its loader, so frames in a library that "
                                             "is loaded only briefly may be misnamed");
    warn_of_unread_files(recorder);
    if (recorder->process->live_tid != recorder->process->pid)
        string_list_add(&recorder->warnings,
                        "its main thread has exited, so it is recorded only while thread %d lives",
                        recorder->process->live_tid);
    return NULL;
}

// The Go heap is worth having even if the C heap cannot be had.
static struct error *attach_go(struct recorder *recorder, struct module program,
                               const struct collector_options *collector_options)
{
    const struct record_options *options = &recorder->options;
    if (options->pool.count)
        return error_new(ERR_UNSUPPORTED,
                         "%s (PID %d) is a Go program, whose code no probe may touch; record it "
                         "without --alloc and --free",
                         recorder->process->name, recorder->process->pid);
    struct goheap_options go_options = {options->interval == RECORD_SAMPLE_AUTO ? GO_INTERVAL
                                                                                : options->interval,
                                        options->at_once};
    TRY(error_wrap(goheap_start(&recorder->events, &program, &go_options, &recorder->go),
                   "cannot read the Go heap of %s (PID %d)", recorder->process->name,
                   recorder->process->pid));
    if (options->interval != RECORD_SAMPLE_AUTO && !recorder->go->sampler)
        string_list_add(&recorder->warnings, "--sample does not change the rate at which a Go "
                                             "program already samples its own heap");

    if (!options->at_once && golang_has_cgo(&recorder->go->go)) {
        recorder->events.alloc_label = events_label(&recorder->events, "native");
        AUTO(error_freep) struct error *err = attach_engine(recorder, collector_options);
        if (!err || err->code == ERR_GONE)
            return TAKE(err);
        if (recorder->engine)
            error_free(recorder->engine_ops->stop(TAKE(recorder->engine)));
        collector_close(TAKE(recorder->collector));
        string_list_add(&recorder->warnings, "its C heap is not recorded: %s", err->message);
    }
    recorder->loader.program = program;
    recorder->events.follows_loader = true;
    return NULL;
}

static char *describe_method(const struct recorder *recorder)
{
    const char *go = recorder->go ? pclntab_version(recorder->go->go.table) : "";
    if (recorder->options.type != RECORD_HEAP)
        return xasprintf("type %s", record_types[recorder->options.type].name);
    if (!recorder->collector)
        return xstrdup(go);
    return xasprintf("%s%s%s, %s engine", go, *go ? " and " : "", recorder->allocator.name,
                     recorder->engine_ops->name);
}

struct error *attach_all(struct recorder *recorder,
                         const struct collector_options *collector_options)
{
    const struct module *program =
        modules_find(recorder->modules, process_auxv(recorder->process, AT_ENTRY));
    if (recorder->options.type == RECORD_HEAP && program && pclntab_is_expected(program->binary))
        TRY(attach_go(recorder, *program, collector_options));
    else if (recorder->options.at_once)
        return error_new(ERR_USAGE,
                         "--duration must be longer than 0: only a Go program's heap can "
                         "be read at once, and of anything else only what happens during "
                         "the recording is seen");
    else
        TRY(attach_engine(recorder, collector_options));
    recorder->method = describe_method(recorder);
    return NULL;
}
