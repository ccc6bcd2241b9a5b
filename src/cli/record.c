// heapsnap record: attach, show progress, save the profile, sum it up.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/message.h"
#include "cli/record_options.h"
#include "cli/summary.h"
#include "format/pprof.h"
#include "record/notes.h"

#define PROFILE_MODE 0666 // a profile holds none of the process's data
#define PROGRESS_EVERY_NS (500 * NS_PER_MS)

static char *default_name(const struct process *process)
{
    AUTO(freep) char *name = xstrdup(process->name);
    for (char *at = name; *(at += strspn(at, TEXT_PORTABLE_CHARS));)
        *at = '_';

    // A second recording within the same second takes the next second's name.
    for (time_t now = time(NULL);; now++) {
        char stamp[32];
        strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime(&now));
        char *path = xasprintf("heapsnap.%s.%d.%s.pb.gz", name, process->pid, stamp);
        if (access(path, F_OK) != 0)
            return path;
        free(path);
    }
}

// From here on these signals end the recording, not heapsnap. nohup is respected.
static struct error *catch_signals(int *ret_fd)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);

    sigprocmask(SIG_BLOCK, &signals, NULL);
    *ret_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return *ret_fd < 0 ? error_os(errno, "cannot watch for signals") : NULL;
}

static void discard_signals(int signal_fd)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof(info)) > 0)
        ;
}

// One more Ctrl+C gives up on debuginfod, but not on the profile.
static bool may_download(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && !sigismember(&pending, SIGINT);
}

static void print_warnings(const struct recorder *recorder, size_t first)
{
    for (size_t i = first; i < recorder->warnings.count; i++)
        message("warning: %s", recorder->warnings.items[i]);
}

static void announce(const struct recorder *recorder)
{
    uint64_t duration_ns = recorder->options.duration_ns;
    print_warnings(recorder, 0);
    message("recording %s (PID %d, %s, %s engine) %s%s", recorder->process->name,
            recorder->process->pid, recorder->allocator.name, recorder->engine_ops->name,
            duration_ns ? "for " : "until Ctrl+C", duration_ns ? units_time(duration_ns).text : "");
}

static void run_to_end(struct recorder *recorder, int signal_fd)
{
    const struct ledger_account *total = &recorder->intake.ledger.total;
    uint64_t duration_ns = recorder->options.duration_ns, shown_ns = 0;
    double shown_blocks = 0;

    for (recorder_step(recorder, signal_fd); recorder->end == RECORD_RUNNING;
         recorder_step(recorder, signal_fd)) {
        uint64_t elapsed_ns = recorder->elapsed_ns;
        if (elapsed_ns - shown_ns < PROGRESS_EVERY_NS)
            continue;
        double rate = (total->alloc_blocks - shown_blocks) / clock_seconds(elapsed_ns - shown_ns);
        message_progress("%s %s | %s live | %s allocations/s | cost %s",
                         units_time(duration_ns ? duration_ns - elapsed_ns : elapsed_ns).text,
                         duration_ns ? "left" : "so far",
                         units_size(MAX(total->live_bytes, 0)).text, units_count(rate).text,
                         units_percent(overhead_overall(&recorder->overhead)).text);
        shown_ns = elapsed_ns;
        shown_blocks = total->alloc_blocks;
    }
}

static struct error *save(const struct profile *profile, struct outfile *file)
{
    TRY(pprof_write(profile, file));
    return outfile_commit(file);
}

// A recording cannot be made again, so a disk that has filled up meanwhile must not cost it.
static char *save_elsewhere(const struct recorder *recorder, const struct profile *profile)
{
    const char *folder = getenv("TMPDIR");
    AUTO(freep) char *name = default_name(recorder->process);
    AUTO(freep) char *path = xasprintf("%s/%s", folder && *folder ? folder : "/tmp", name);
    AUTO(outfile_closep) struct outfile *file = NULL;
    if (error_failed(outfile_open(path, PROFILE_MODE, &file)) || error_failed(save(profile, file)))
        return NULL;
    message("saved the profile as '%s' instead", path);
    return TAKE(path);
}

static int report(const struct recorder *recorder, const struct record_settings *settings,
                  struct outfile *file, const char *path)
{
    AUTO(result_free) struct result result;
    message_progress("naming the frames");
    result_build(recorder, may_download, &result);
    message_clear_progress();

    int status = EXIT_OK;
    AUTO(freep) char *other_path = NULL;
    struct error *err = save(result.profile, file);
    if (err) {
        status = message_failure(err);
        other_path = save_elsewhere(recorder, result.profile);
        path = other_path;
    } else if (outfile_is_stdout(file)) {
        path = NULL;
    }
    summary_print(outfile_is_stdout(file) ? stderr : stdout, recorder, &result, settings->top,
                  path);

    // The summary says these too, but may be on its way to a file.
    AUTO(freep) char *why_empty = notes_why_empty(recorder);
    AUTO(freep) char *early_end = notes_early_end(recorder);
    bool cut_short = recorder->end == RECORD_TOO_COSTLY || recorder->end == RECORD_FAILED;
    if (why_empty && !isatty(STDOUT_FILENO))
        message("warning: %s", why_empty);
    if (cut_short && !isatty(STDOUT_FILENO))
        message("stopped early: %s", early_end);
    if (status == EXIT_OK && cut_short)
        return recorder->end == RECORD_TOO_COSTLY ? EXIT_TOO_COSTLY : EXIT_FAILED;
    return status;
}

static struct error *record(const struct record_settings *settings, int *ret_status)
{
    AUTO(process_closep) struct process *process = NULL;
    TRY(process_open(settings->pid, &process));

    AUTO(freep) char *path = settings->output ? xstrdup(settings->output) : default_name(process);
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_new(ERR_USAGE, "a profile is binary; send -o - to a pipe or a file");
    AUTO(outfile_closep) struct outfile *file = NULL;
    AUTO(error_freep) struct error *unwritable = outfile_open(path, PROFILE_MODE, &file);
    if (unwritable)
        return error_new(ERR_OS, "%s; choose another file with -o", unwritable->message);

    AUTO(closep) int signal_fd = -1;
    AUTO(recorder_freep) struct recorder *recorder = NULL;
    TRY(catch_signals(&signal_fd));
    TRY(recorder_start(process, &settings->record, &recorder));
    announce(recorder);
    size_t warnings_shown = recorder->warnings.count;

    run_to_end(recorder, signal_fd);
    recorder_stop(recorder);
    discard_signals(signal_fd);
    print_warnings(recorder, warnings_shown);
    *ret_status = report(recorder, settings, file, path);
    return NULL;
}

static int run_record(int argc, char **argv)
{
    struct record_settings settings = record_settings_default();
    int status = EXIT_FAILED;
    if (!command_parse(&cmd_record, argc, argv, &settings, &status))
        return status;

    struct error *err = record_settings_finish(&settings);
    if (!err)
        err = record(&settings, &status);
    return err ? message_failure(err) : status;
}

const struct command cmd_record = {
    .name = "record",
    .synopsis = "[record] -p PID [--duration TIME] [-o FILE] [OPTION...]",
    .summary = "Record what a running process allocates, and show which code holds on to it",
    .options = record_option_table,
    .run = run_record,
};
