#include "serve/agent.h"

#include <poll.h>
#include <unistd.h>

#include "analysis/threads/threads.h"
#include "base/clock.h"
#include "base/file.h"
#include "image/live.h"
#include "process/snapshot.h"
#include "record/checkpoint.h"
#include "record/result.h"
#include "runtime/go/runtime.h"
#include "serve/reshape.h"

#define FIGURES_EVERY_NS (500 * NS_PER_MS)
#define BUILD_ID_DIGITS 8

struct agent {
    const struct serve_config *config;
    const struct process *process;
    unsigned kind;
    int64_t run_ns; // for threads, which have no recording to date them
    int fd;
    struct wire_message message; // that goes with the profile in hand
};

static void send_failure(const struct agent *agent, const char *text, bool is_too_costly)
{
    struct wire_message message = {.type = WIRE_FAILURE, .is_too_costly = is_too_costly};
    wire_set_text(&message, "%s", text);
    wire_send(agent->fd, &message, -1);
}

// The label stays as it is when the daemon is upgraded under a running heapsnap.
static void name_version(const struct agent *agent, const struct profile *profile,
                         struct snapshot_facts *facts)
{
    const char *label = labels_find(&agent->config->labels, "version");
    const char *build =
        profile_text(profile, profile->mappings.count ? profile->mappings.items[0].build_id : 0);
    if (*build)
        snprintf(facts->version, sizeof(facts->version), "%s%sbuild %.*s", label ? label : "",
                 label ? ", " : "", BUILD_ID_DIGITS, build);
    else
        snprintf(facts->version, sizeof(facts->version), "%s", label ? label : "unknown");
}

static struct error *send_profile(void *context, struct profile *profile)
{
    struct agent *agent = context;
    reshape_as_snapshot(profile);
    labels_apply(&agent->config->labels, profile);
    agent->message.type = WIRE_PROFILE;
    agent->message.kind = agent->kind;
    agent->message.snapshot.time_ns = profile->time_ns;
    agent->message.snapshot.run_ns = profile->run_ns;
    name_version(agent, profile, &agent->message.snapshot);

    AUTO(closep) int blob = -1;
    TRY(blob_of_profile(profile, &blob));
    wire_send(agent->fd, &agent->message, blob);
    return NULL;
}

static struct recording_figures figures_of(const struct recorder *recorder)
{
    const struct events *events = &recorder->events;
    const struct ledger_account *total = &events->ledger.total;
    return (struct recording_figures){
        .live_bytes = MAX(total->live_bytes, 0),
        .live_blocks = MAX(total->live_blocks, 0),
        .margin_bytes = result_total_margin(recorder),
        .alloc_bytes = total->alloc_bytes,
        .alloc_blocks = total->alloc_blocks,
        .interval_bytes = (double)(recorder->go ? recorder->go->rate : recorder->plan.interval),
        .overhead = overhead_overall(&recorder->overhead),
        .stacks = (double)events->ledger.stacks.count,
        .samples = (double)events->samples,
        .lost_samples = (double)(recorder->counters.lost_allocs + recorder->status.lost_samples),
        .lost_frees = (double)recorder->counters.lost_frees,
    };
}

static struct error *collect(struct checkpoint *checkpoint, bool wait)
{
    AUTO(profile_freep) struct profile *profile = NULL;
    struct error *err = NULL;
    checkpoint_collect(checkpoint, wait, &profile, &err);
    return err;
}

// The supervisor asks again only when it has the last one, so that thread is all but done.
static struct error *begin_snapshot(struct agent *agent, struct recorder *recorder,
                                    struct checkpoint *checkpoint)
{
    TRY(collect(checkpoint, true));
    recorder_catch_up(recorder);
    agent->message.recording = figures_of(recorder);
    checkpoint_begin(checkpoint, recorder, send_profile, agent);
    return NULL;
}

static void show_warnings(const struct agent *agent, const struct recorder *recorder, size_t *shown)
{
    while (*shown < recorder->warnings.count)
        agent->config->say("warning: %s", recorder->warnings.items[(*shown)++]);
}

static struct error *record(struct agent *agent)
{
    AUTO(recorder_freep) struct recorder *recorder = NULL;
    AUTO(checkpoint_free) struct checkpoint checkpoint = {0};
    TRY(recorder_start(agent->process, &agent->config->record[agent->kind], &recorder));
    recorder->wake_fd = agent->fd;
    wire_set_text(&agent->message, "%s", recorder->method);
    TRY(begin_snapshot(agent, recorder, &checkpoint));

    size_t warnings_shown = 0;
    for (uint64_t figures_ns = 0; recorder->end == RECORD_RUNNING; recorder_step(recorder, -1)) {
        show_warnings(agent, recorder, &warnings_shown);
        TRY(collect(&checkpoint, false));
        struct wire_message message = {.type = WIRE_FIGURES};
        struct pollfd line = {agent->fd, POLLIN | POLLOUT, 0};
        poll(&line, 1, 0);
        if (line.revents & ~POLLOUT) {
            if (!wire_receive(agent->fd, &message, NULL))
                break;
            TRY(begin_snapshot(agent, recorder, &checkpoint));
        } else if (line.revents && recorder->elapsed_ns >= figures_ns) {
            message.recording = figures_of(recorder);
            wire_send(agent->fd, &message, -1);
            figures_ns = recorder->elapsed_ns + FIGURES_EVERY_NS;
        }
    }

    TRY(collect(&checkpoint, true));
    recorder_stop(recorder);
    show_warnings(agent, recorder, &warnings_shown);
    capture_take(&checkpoint.capture, recorder);
    AUTO(profile_freep) struct profile *last = capture_name(&checkpoint.capture, NULL);
    agent->message.recording = figures_of(recorder);
    agent->message.is_last = true;
    TRY(send_profile(agent, last));

    if (recorder->has_left_gate) {
        struct wire_message message = {.type = WIRE_FAILURE, .has_left_gate = true};
        wire_set_text(&message, "its gate could not be taken out");
        wire_send(agent->fd, &message, -1);
    }
    AUTO(freep) char *reason = notes_early_end(recorder);
    if (reason)
        send_failure(agent, reason, recorder->end == RECORD_TOO_COSTLY);
    return NULL;
}

static struct error *look_at_threads(struct agent *agent)
{
    const struct process *process = agent->process;
    bool is_go = golang_runs_in(process);
    AUTO(image_closep) struct image *image = NULL;
    AUTO(threads_free) struct threads threads = {0};
    int64_t time_ns = (int64_t)clock_read_ns(CLOCK_REALTIME);
    TRY(live_open(process,
                  &(struct live_options){.contents = is_go ? LIVE_DUMPABLE : LIVE_STACKS,
                                         .pausing = agent->config->record[RECORD_HEAP].pausing,
                                         .needs_clone = true},
                  &image));
    TRY(is_go ? threads_find_goroutines(image, &threads) : threads_find(image, &threads));
    TRY(image_finish(image));
    agent->message.pause_ns = image->snapshot->longest_pause_ns;

    struct profile *profile = threads.profile;
    profile->time_ns = time_ns;
    profile->run_ns = agent->run_ns;
    AUTO(freep)
    char *subject = xasprintf(PROFILE_PROCESS_COMMENT "%s (PID %d)", process->name, process->pid);
    VEC_PUSH(&profile->comments, profile_intern(profile, subject));
    VEC_FOREACH (warning, &image->warnings)
        VEC_PUSH(&profile->comments, profile_intern(profile, *warning));
    wire_set_text(&agent->message, "%s", is_go ? "goroutines" : "threads");
    return send_profile(agent, profile);
}

static void run(void *context, int fd)
{
    struct agent *agent = context;
    agent->fd = fd;
    unsetenv("DEBUGINFOD_URLS"); // a scrape cannot wait for a download
    wire_send_error(fd, agent->kind == KIND_THREADS ? look_at_threads(agent) : record(agent));
}

struct error *agent_start(struct worker *worker, const struct serve_config *config,
                          const struct process *process, unsigned kind, int64_t run_ns)
{
    struct agent agent = {.config = config, .process = process, .kind = kind, .run_ns = run_ns};
    AUTO(freep) char *name = xasprintf("heapsnap-%s", kind_name(kind));
    return worker_start(worker, &(struct worker_job){name,
                                                     run,
                                                     &agent,
                                                     {process->pid_fd, process->dir_fd,
                                                      process->mem_fd, process->root_fd}});
}
