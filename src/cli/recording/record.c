// heapsnap record: attach, show progress, save the profile, sum it up.
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/message.h"
#include "cli/recording/destination.h"
#include "cli/recording/family.h"
#include "cli/recording/leak_check.h"
#include "cli/recording/record.h"
#include "cli/recording/summary.h"
#include "cli/signals.h"
#include "record/checkpoint.h"

#define PROGRESS_EVERY_NS (500 * NS_PER_MS)
#define BUSY_POLL_NS (10 * NS_PER_MS)

struct recording {
    const struct record_settings *settings;
    struct recorder *recorder;
    struct destination destination;
    struct signals signals;
    struct checkpoint checkpoint;
    struct verdicts verdicts;
    uint64_t next_due;        // of the series, in the unit of --every
    bool is_asked, was_asked; // by SIGUSR1: for the next snapshot, and for the one in hand
    size_t unsaved_snapshots;
    bool last_failed;
};

static void print_warnings(const struct recorder *recorder, size_t first)
{
    for (size_t i = first; i < recorder->warnings.count; i++)
        message("warning: %s", recorder->warnings.items[i]);
}

static void announce(const struct recorder *recorder)
{
    uint64_t duration_ns = recorder->options.duration_ns;
    print_warnings(recorder, 0);
    const char *how_long = recorder->options.at_once ? "at once" : "until Ctrl+C";
    message("recording %s (PID %d, %s) %s%s", recorder->process->name, recorder->process->pid,
            recorder->method, duration_ns ? "for " : how_long,
            duration_ns ? units_time(duration_ns).text : "");
}

static bool is_member(const struct recording *recording)
{
    return recording->settings->member_fd >= 0;
}

static struct error *store_snapshot(void *context, struct profile *profile)
{
    struct recording *recording = context;
    return is_member(recording)
               ? member_send_profile(recording->settings->member_fd, MEMBER_PROFILE, profile)
               : store_add(&recording->destination.store, profile);
}

// The recording goes on without the snapshots that cannot be saved: the next one holds it all.
static void collect_snapshot(struct recording *recording, bool wait)
{
    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(error_freep) struct error *err = NULL;
    if (!checkpoint_collect(&recording->checkpoint, wait, &profile, &err))
        return;
    if (err && (!recording->last_failed || recording->was_asked))
        message("warning: %s; the recording goes on", err->message);
    else if (!err && recording->was_asked && !is_member(recording))
        message("wrote %s", recording->destination.store.last_path);
    recording->last_failed = err != NULL;
    recording->unsaved_snapshots += recording->last_failed;
}

// One that falls due while the last is still being written waits for that.
static void tend_series(struct recording *recording)
{
    struct recorder *recorder = recording->recorder;
    const struct units_time_or_size *every = &recording->settings->every;
    uint64_t step = every->ns ? every->ns : every->bytes;
    uint64_t now =
        every->ns ? recorder->elapsed_ns : (uint64_t)recorder->events.ledger.total.alloc_bytes;

    collect_snapshot(recording, false);
    recording->is_asked |= signals_take_request(&recording->signals);
    bool is_due = step && now >= recording->next_due;
    if ((is_due || recording->is_asked) && !recording->checkpoint.is_busy) {
        checkpoint_begin(&recording->checkpoint, recorder, store_snapshot, recording);
        recording->was_asked = recording->is_asked;
        recording->is_asked = false;
        recording->next_due = is_due ? ALIGN_DOWN(now, step) + step : recording->next_due;
    } else if (is_due || recording->is_asked) {
        recorder_wake_at(recorder, recorder->elapsed_ns + BUSY_POLL_NS);
        return;
    }
    recorder_wake_at(recorder, every->ns ? recording->next_due : 0);
}

static bool is_about_to_exit(struct recording *recording)
{
    struct recorder *recorder = recording->recorder;
    if (poll(&(struct pollfd){recorder->wake_fd, POLLIN, 0}, 1, 0) <= 0)
        return false;
    recorder->wake_fd = -1;
    return verdicts_has_caught(&recording->verdicts);
}

static void stop(struct recording *recording)
{
    if (recording->settings->leaks && recording->recorder->end != RECORD_TARGET_EXECED) {
        message_progress("looking for leaks");
        collect_snapshot(recording, true);
        is_about_to_exit(recording);
        verdicts_stop(&recording->verdicts, recording->recorder);
    }
    snapshot_free(TAKE(recording->verdicts.watch));
    recorder_stop(recording->recorder);
}

static void run_to_end(struct recording *recording)
{
    struct recorder *recorder = recording->recorder;
    int signal_fd = recording->signals.end_fd;
    recording->next_due = recording->settings->every.ns + recording->settings->every.bytes;
    recorder_wake_at(recorder, recording->settings->every.ns);
    const struct ledger_account *total = &recorder->events.ledger.total;
    uint64_t duration_ns = recorder->options.duration_ns, shown_ns = 0;
    const struct record_type_info *type = &record_types[recorder->options.type];
    double shown_blocks = total->alloc_blocks;

    for (recorder_step(recorder, signal_fd); recorder->end == RECORD_RUNNING;
         recorder_step(recorder, signal_fd)) {
        if (is_about_to_exit(recording)) {
            recorder->end = RECORD_TARGET_EXITED;
            break;
        }
        tend_series(recording);
        uint64_t elapsed_ns = recorder->elapsed_ns;
        if (elapsed_ns - shown_ns < PROGRESS_EVERY_NS)
            continue;
        double rate = (total->alloc_blocks - shown_blocks) / clock_seconds(elapsed_ns - shown_ns);
        message_progress("%s %s | %s %s | %s %ss/s | cost %s",
                         units_time(duration_ns ? duration_ns - elapsed_ns : elapsed_ns).text,
                         duration_ns ? "left" : "so far",
                         (type->freed ? units_size(MAX(total->live_bytes, 0))
                                      : units_time((uint64_t)total->alloc_bytes))
                             .text,
                         type->freed ? "live" : "of CPU", units_count(rate).text, type->event,
                         units_percent(overhead_overall(&recorder->overhead)).text);
        shown_ns = elapsed_ns;
        shown_blocks = total->alloc_blocks;
    }
}

int record_status(const struct recorder *recorder, int status)
{
    if (status != EXIT_OK)
        return status;
    if (recorder->end == RECORD_FAILED || recorder->has_left_gate)
        return EXIT_FAILED;
    return recorder->end == RECORD_TOO_COSTLY ? EXIT_TOO_COSTLY : EXIT_OK;
}

static int report_to_family(const struct recording *recording, const struct result *result,
                            const struct profile *profile)
{
    AUTO(freep) char *summary = NULL;
    size_t bytes;
    FILE *out = open_memstream(&summary, &bytes);
    summary_print(out, recording->recorder, result, recording->settings->top, NULL, NULL);
    fclose(out);
    member_send(recording->settings->member_fd, MEMBER_SUMMARY, summary, bytes);
    struct error *err =
        member_send_profile(recording->settings->member_fd, MEMBER_PROFILE, profile);
    return err ? message_failure(err) : EXIT_OK;
}

static int report(struct recording *recording)
{
    const struct recorder *recorder = recording->recorder;
    struct destination *destination = &recording->destination;
    message_progress("naming the frames");
    collect_snapshot(recording, true);
    struct capture *capture = &recording->checkpoint.capture;
    capture_take(capture, recorder);
    AUTO(result_free) struct result result;
    result_build(recorder, capture_name(capture, signals_allow_download), &result);
    AUTO(profile_freep) struct profile *labelled = NULL;
    if (recording->verdicts.are_known) {
        result.verdicts = &recording->verdicts;
        verdicts_label(result.verdicts, labelled = capture_name(capture, NULL));
    }
    message_clear_progress();

    bool has_execed = recorder->end == RECORD_TARGET_EXECED;
    if (has_execed && !is_member(recording) && !recording->settings->every.bytes) {
        message("%s (PID %d) has started another program, which is recorded next",
                recorder->process->name, recorder->process->pid);
        return family_follow_exec(recording->settings,
                                  (struct family_origin){recorder->process, TAKE(result.profile),
                                                         recorder->started_ns, destination,
                                                         &recording->signals});
    }

    struct profile *profile = labelled ? labelled : result.profile;
    int status = is_member(recording) ? report_to_family(recording, &result, profile)
                                      : destination_save(destination, profile, recorder->process);
    if (status == EXIT_OK && recording->settings->fail_on_leak)
        status = leak_check_status(recording->settings, recorder, &recording->verdicts);
    else if (recording->settings->leaks && !result.verdicts && !has_execed)
        status = EXIT_FAILED;
    if (is_member(recording))
        return record_status(recorder, status);
    summary_print(destination_takes_stdout(destination) ? stderr : stdout, recorder, &result,
                  recording->settings->top, destination->path, destination->report_path);
    if (recording->unsaved_snapshots) {
        message("%s could not be saved",
                units_count_of((double)recording->unsaved_snapshots, "snapshot").text);
        status = EXIT_FAILED;
    }

    // The summary says these too, but may be on its way to a file.
    AUTO(freep) char *why_empty = notes_why_empty(recorder);
    AUTO(freep) char *early_end = notes_early_end(recorder);
    bool cut_short = recorder->end == RECORD_TOO_COSTLY || recorder->end == RECORD_FAILED;
    if (why_empty && !isatty(STDOUT_FILENO))
        message("warning: %s", why_empty);
    if (cut_short && !isatty(STDOUT_FILENO))
        message("stopped early: %s", early_end);
    return record_status(recorder, status);
}

static void recording_free(struct recording *recording)
{
    checkpoint_free(&recording->checkpoint);
    verdicts_free(&recording->verdicts);
    recorder_free(recording->recorder);
    signals_close(&recording->signals);
    destination_close(&recording->destination);
}

struct error *record_process(const struct process *process, const struct record_settings *settings,
                             int *ret_status)
{
    if (settings->leaks && golang_runs_in(process))
        return error_new(ERR_UNSUPPORTED,
                         "%s (PID %d) is a Go program, whose collector frees what is lost; record "
                         "it without --leaks, and look for leaked goroutines with heapsnap threads",
                         process->name, process->pid);

    AUTO(recording_free)
    struct recording recording = {
        .settings = settings,
        .signals = SIGNALS_NONE,
        .checkpoint.may_download = signals_allow_download,
    };
    if (!is_member(&recording))
        TRY(destination_open(&recording.destination, settings, process));
    TRY(signals_catch(&recording.signals));
    TRY(recorder_start(process, &settings->record, &recording.recorder));
    if (settings->leaks)
        verdicts_watch_exit(&recording.verdicts, recording.recorder, settings->command.count > 0,
                            settings->birth_fd);
    recording.recorder->wake_fd = verdicts_watch_fd(&recording.verdicts);
    if (is_member(&recording))
        member_send(settings->member_fd, MEMBER_READY, "", 0);
    else
        announce(recording.recorder);
    size_t warnings_shown = recording.recorder->warnings.count;

    run_to_end(&recording);
    stop(&recording);
    signals_discard(&recording.signals);
    if (!is_member(&recording))
        print_warnings(recording.recorder, warnings_shown);
    *ret_status = report(&recording);
    return NULL;
}

static int run_record(int argc, char **argv)
{
    struct record_settings settings = record_settings_default();
    int status = EXIT_FAILED;
    if (!command_parse(&cmd_record, argc, argv, &settings, &status))
        return status;

    AUTO(freep) char **command = settings.command.items;
    AUTO(process_closep) struct process *process = NULL;
    struct error *err = record_settings_finish(&settings);
    if (!err && (command || settings.children))
        return family_record(&settings);
    if (!err && !(err = process_open(settings.pid, &process)))
        err = record_process(process, &settings, &status);
    return err ? message_failure(err) : status;
}

const struct command cmd_record = {
    .name = "record",
    .synopsis = "[record] [OPTION...] (-p PID | -n NAME | -- COMMAND...)",
    .summary = "Record what a running process allocates, and show which code holds on to it",
    .options = record_option_table,
    .add_rest = record_add_to_command,
    .run = run_record,
};
