// heapsnap doctor: what will work on this machine and on a process, and how to mend what will not.
//
// The machine is tested on a child of our own. The process is only looked at.
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/parse.h"
#include "cli/recording/record_options.h"
#include "fleet/births.h"
#include "heap/allocators.h"
#include "image/live.h"
#include "process/cow_clone.h"
#include "record/engine/gate/region.h"
#include "record/engine/uretprobe_bugs.h"
#include "runtime/go/golang.h"

enum grade {
    GRADE_GOOD,
    GRADE_NOTE,
    GRADE_BAD,
};

static const struct command_option options[] = {
    {"pid", 'p', "PID", "a process to look at as well", command_set_pid, 0},
    {0},
};

static PRINTF(3) void say(enum grade grade, const char *topic, const char *format, ...)
{
    static const char *const marks[] = {"ok", "note", "NO"};
    va_list args;
    va_start(args, format);
    AUTO(freep) char *text = xvasprintf(format, args);
    va_end(args);
    AUTO(freep) char *clean = text_sanitize(text);
    printf("%-5s %-11s %s\n", marks[grade], topic, clean);
}

// Frees @err, and tells whether there was none.
static bool judge(const char *topic, struct error *err, enum grade if_failed, const char *if_good)
{
    say(err ? if_failed : GRADE_GOOD, topic, "%s", err ? err->message : if_good);
    return !error_failed(err);
}

static void check_policies(void)
{
    AUTO(freep) char *scope = NULL;
    if (!error_failed(file_read_text(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope)) &&
        *scope != '0')
        say(*scope == '3' ? GRADE_BAD : GRADE_NOTE, "Yama", "kernel.yama.ptrace_scope is %c: %s",
            *scope,
            *scope == '3' ? "no process can be paused until a reboot; use --engine probe"
                          : "pausing a process takes root, or CAP_SYS_PTRACE");

    // Debian and Ubuntu have added levels, at which CAP_PERFMON is not enough.
    AUTO(freep)
    char *paranoid = file_text_or_empty(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid");
    if (strtol(paranoid, NULL, 10) > 2)
        say(GRADE_NOTE, "Perf",
            "kernel.perf_event_paranoid is %c: --type cpu and faults take "
            "CAP_SYS_ADMIN, and not just CAP_PERFMON",
            *paranoid);

    AUTO(freep) char *lockdown = NULL;
    if (!error_failed(file_read_text(AT_FDCWD, "/sys/kernel/security/lockdown", &lockdown)) &&
        strstr(lockdown, "[confidentiality]"))
        say(GRADE_NOTE, "Lockdown",
            "is at confidentiality, which keeps BPF from kernel memory; boot with "
            "lockdown=integrity");
}

static struct error *try_recording(const struct process *process, enum record_type type,
                                   const struct engine_ops *engine)
{
    struct record_settings settings = record_settings_default();
    settings.scope.pid = process->pid;
    settings.record.type = type;
    settings.record.engine = engine;
    TRY(record_settings_finish(&settings));
    AUTO(session_freep) struct session *session = NULL;
    TRY(session_start(process, &settings.record, &session));
    if (collector_slows_all_calls(session->attachment.collector))
        say(GRADE_NOTE, "Tracing",
            "this kernel takes no BPF on its own functions, so --type mmap slows every system "
            "call on the machine while it runs");
    return NULL;
}

static void check_other_types(const struct process *process)
{
    for (enum record_type type = RECORD_HEAP + 1; type < RECORD_TYPE_COUNT; type++) {
        AUTO(freep) char *topic = xasprintf("Type %s", record_types[type].name);
        judge(topic, try_recording(process, type, NULL), GRADE_BAD, "can be recorded");
    }
}

static void check_births(void)
{
    struct births *births = births_open();
    say(births ? GRADE_GOOD : GRADE_NOTE, "Workers", "%s",
        births ? "the kernel tells of each fork and exec"
               : "new ones are found by searching, so a brief one can be missed; to be told of "
                 "each takes CAP_PERFMON, or CAP_SYS_ADMIN on Debian and Ubuntu");
    births_close(births);
}

static struct error *try_snapshot(const struct process *process)
{
    AUTO(image_closep) struct image *image = NULL;
    TRY(live_open(process, &(struct live_options){.contents = LIVE_DUMPABLE}, &image));
    if (image->why_frozen)
        say(GRADE_NOTE, "Freezing", "takes the place of a clone: %s", image->why_frozen);
    return image_finish(image);
}

// Whether recordings and snapshots both work.
static bool check_machine(void)
{
    struct utsname system;
    uname(&system);
    printf("Linux %s, as %s\n", system.release, geteuid() ? "a user other than root" : "root");
    check_policies();

    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid());
        _exit(pause());
    }
    AUTO(process_closep) struct process *process = NULL;
    bool works =
        judge("/proc", process_open(child, &process), GRADE_BAD, "processes can be inspected");
    if (works) {
        bool has_gate = judge("Gate", try_recording(process, RECORD_HEAP, &engine_gate), GRADE_BAD,
                              "recording works at low cost");
        bool has_probes = judge("Probes", try_recording(process, RECORD_HEAP, &engine_probe),
                                GRADE_BAD, "--engine probe works");
        // The rest take the same BPF maps, and would fail in the same words.
        if (has_gate || has_probes) {
            check_other_types(process);
            check_births();
        }
        works = judge("Snapshots", try_snapshot(process), GRADE_BAD,
                      "gcore, strings, threads, leaks and census work") &&
                (has_gate || has_probes);
    }
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    return works;
}

#ifdef ARCH_HAS_GATE
static struct error *check_gate(const struct process *process, const struct process_status *status,
                                const struct allocator *allocator)
{
    if (status->tracer_pid)
        return error_new(ERR_UNSAFE, "not while PID %d traces it; end that, or use probes",
                         status->tracer_pid);
    if (status->shadow_stack)
        return error_new(ERR_UNSAFE, "not with a shadow stack; probes will be used");
    AUTO(vec_freep) address_list islands = {0};
    VEC_FOREACH (entry, &allocator->entries) {
        struct patch patch;
        TRY(error_wrap(allocator_plan_patch(entry, &islands, &patch), "probes will be used"));
    }
    enum gate_size size;
    AUTO(headroom_close) struct headroom room;
    headroom_open(process->live_tid, &room);
    TRY(error_wrap(region_choose_size(process, &room, &size), "probes will be used"));
    if (status->seccomp_mode)
        return error_new(ERR_UNSAFE,
                         "only if its seccomp filter allows it, which is checked on attaching");
    return NULL;
}
#endif

static bool check_allocator(const struct process *process, const struct loader *loader,
                            const struct process_status *status __attribute__((unused)))
{
    if (golang_runs_in(process)) {
        say(GRADE_GOOD, "Allocator", "Go's, which is read from outside");
        return true;
    }
    AUTO(allocator_free) struct allocator allocator = {0};
    AUTO(string_list_free) string_list warnings = {0};
    struct error *err = allocator_find(process, loader, &allocator, &warnings);
    if (!judge("Allocator", err, GRADE_BAD, allocator.name))
        return false;
    VEC_FOREACH (warning, &warnings)
        say(GRADE_NOTE, "Allocator", "%s", *warning);
    if (!allocators_is_known(allocator.name))
        say(GRADE_NOTE, "Heap", "leaks and census cannot walk it; record with --leaks");

#ifdef ARCH_HAS_GATE
    judge("Gate", check_gate(process, status, &allocator), GRADE_NOTE,
          "its entry points can be patched");
#endif
    judge("Probes", uretprobe_bugs_check_process(process), GRADE_NOTE, "are safe");
    return true;
}

static void check_symbols(const struct modules *modules, const struct binary *program)
{
    if (binary_has_section(program, ".debug_info") || binary_has_section(program, ".gopclntab"))
        say(GRADE_GOOD, "Symbols", "%s has names and lines", program->name);
    else
        say(GRADE_NOTE, "Symbols",
            "%s itself has %s; its debug package, or DEBUGINFOD_URLS, gives the rest",
            program->name,
            binary_has_section(program, ".symtab") ? "names but no lines"
                                                   : "only the names that it exports");
    VEC_FOREACH (module, &modules->loaded) {
        if (module->binary->fd < 0)
            say(GRADE_NOTE, "Symbols",
                "%s cannot be opened, so stacks end there; that takes CAP_CHECKPOINT_RESTORE",
                module->binary->path);
    }
}

static struct error *check_clone(const struct process *process, const struct process_status *status)
{
    if (status->seccomp_mode && prctl(PR_GET_SECCOMP) != 0)
        return error_new(ERR_UNSAFE, "its seccomp filter cannot be read from under another, so a "
                                     "snapshot must freeze it; run heapsnap with none");
    AUTO(maps_free) struct maps details = {0};
    AUTO(headroom_close) struct headroom room;
    headroom_open(process->pid, &room);
    TRY(maps_read_details(process, &details));
    uint64_t reserve_bytes;
    return error_wrap(cow_clone_check(process, &details, &room, &reserve_bytes),
                      "a snapshot must freeze it, and is refused past --max-pause");
}

static struct error *check_process(pid_t pid, bool *works)
{
    AUTO(process_closep) struct process *process = NULL;
    AUTO(modules_closep) struct modules *modules = NULL;
    AUTO(loader_free) struct loader loader = {0};
    struct process_status status;
    TRY(process_open(pid, &process));
    printf("\n%s (PID %d)\n", process->name, pid);
    TRY(process_read_status_of_all(process, &status));
    TRY(modules_open(process, &modules));
    TRY(loader_read(modules, &loader));

    *works &= check_allocator(process, &loader, &status);
    judge("Clone", check_clone(process, &status), GRADE_NOTE, "there is room for one");
    check_symbols(modules, loader.program.binary);
    if (process_has_children(process))
        say(GRADE_NOTE, "Children", "it has some; --children records them too");
    return NULL;
}

static int run_doctor(int argc, char **argv)
{
    pid_t pid = 0;
    int status = EXIT_OK;
    if (!command_parse(&cmd_doctor, argc, argv, &pid, &status))
        return status;
    bool works = check_machine();
    struct error *err = pid ? check_process(pid, &works) : NULL;
    if (err)
        works = judge("Process", err, GRADE_BAD, "");
    return works ? EXIT_OK : EXIT_FAILED;
}

const struct command cmd_doctor = {
    .name = "doctor",
    .synopsis = "doctor [PID]",
    .summary = "Say what will work on this machine and on a process, and how to mend the rest",
    .options = options,
    .add_argument = command_set_pid,
    .run = run_doctor,
};
