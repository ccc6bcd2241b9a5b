#include "record/attach.h"

#include <string.h>

#include "base/clock.h"
#include "gate/gate.h"

#define LOADER_PATIENCE_NS NS_PER_S
#define LOADER_RETRY_MS 5

// A process that has only just started may not have its libraries yet.
static struct error *find_allocator(struct recorder *recorder)
{
    uint64_t deadline_ns = clock_now_ns() + LOADER_PATIENCE_NS;
    for (;;) {
        TRY(loader_read(recorder->modules, &recorder->loader));
        struct error *err = allocator_find(recorder->process, &recorder->loader,
                                           &recorder->allocator, &recorder->warnings);
        bool is_static = !binary_segment(recorder->loader.program.binary, PT_INTERP);
        if ((recorder->loader.settled && (!err || is_static)) || clock_now_ns() > deadline_ns)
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
        .longest_pause_ns = &recorder->longest_pause_ns,
        .warnings = &recorder->warnings,
    };
    recorder->engine_ops = ops;
    struct error *err = ops->start(&setup, &recorder->engine);
    if (err)
        collector_detach(recorder->collector);
    return err;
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
    if (!second)
        string_list_add(&recorder->warnings,
                        "using probes, which cost more, because the gate is not safe here: %s",
                        first->message);
    if (is_final(second))
        return second;
    return error_wrap(second, "cannot record %s (PID %d) safely; no gate: %s; no probes",
                      process->name, process->pid, first->message);
}

// A debugger has a breakpoint of its own in the same place.
static bool follow_loader(struct recorder *recorder)
{
    uint64_t addr = recorder->loader.breakpoint_addr;
    const struct module *module = modules_find(recorder->modules, addr);
    struct process_status status;
    if (!module || !module->binary->elf ||
        error_failed(process_read_status(recorder->process, recorder->process->pid, &status)) ||
        status.tracer_pid)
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
                            "replaced takes CAP_SYS_ADMIN",
                            module->binary->path);
    }
}

struct error *attach_all(struct recorder *recorder,
                         const struct collector_options *collector_options)
{
    TRY(find_allocator(recorder));
    TRY(gate_check_unused(recorder->process));
    TRY(collector_open(recorder->process, collector_options, intake_event, &recorder->intake,
                       &recorder->collector));
    TRY(choose_engine(recorder));
    VEC_FOREACH (binary, &recorder->modules->binaries)
        binary_drop_code(*binary);

    // What was loaded since the first scan is in this one, or will come as an event.
    recorder->intake.follows_loader = follow_loader(recorder) || !recorder->loader.debug_addr;
    TRY(modules_scan(recorder->modules, true));
    if (!recorder->intake.follows_loader)
        string_list_add(&recorder->warnings, "cannot watch its loader, so frames in a library that "
                                             "is loaded only briefly may be misnamed");
    warn_of_unread_files(recorder);
    return NULL;
}
