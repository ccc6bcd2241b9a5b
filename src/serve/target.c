#include "serve/target.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/find.h"

#define TEND_NS (200 * NS_PER_MS)
#define SEARCH_REST_FACTOR 100 // so that looking for a name takes a hundredth of a core
#define SNAPSHOT_REST_NS (20 * NS_PER_MS)
#define PAUSE_REST_NS (5 * NS_PER_S)
#define PAUSE_REST_FACTOR 1000
#define LEASE_GRACE_NS (5 * NS_PER_S) // bridges one scrape and the next
#define MAX_LEASE_NS (3600 * NS_PER_S)
#define RETRY_REST_NS NS_PER_S
#define MAX_RETRY_DOUBLINGS 6
#define MAX_WAITING 1024

static void refuse(const struct target *target, uint64_t id, unsigned status, const char *text)
{
    struct wire_message answer = {.type = WIRE_ANSWER, .id = id, .status = status};
    wire_set_text(&answer, "%s", text);
    target->hooks.answer(target->hooks.context, &answer, -1);
}

static void refuse_all(const struct target *target, id_list *ids, const char *text)
{
    VEC_FOREACH (id, ids)
        refuse(target, *id, 503, text);
    ids->count = 0;
}

// @time_ns is 0 for a profile that was made before the request.
static void answer(const struct target *target, uint64_t id, int64_t time_ns, int blob)
{
    struct wire_message message = {
        .type = WIRE_ANSWER, .id = id, .status = 200, .snapshot.time_ns = time_ns};
    target->hooks.answer(target->hooks.context, &message, blob);
}

// Takes over @text, and tells whether it differs from the last.
static bool replace_text(char **last, char *text)
{
    bool is_new = !*last || strcmp(*last, text) != 0;
    free(*last);
    *last = text;
    return is_new;
}

static void begin_run(struct target *target)
{
    target->run_ns = (int64_t)clock_read_ns(CLOCK_REALTIME);
    target->is_gone = target->is_announced = false;
    target->next_due_ns = clock_now_ns() + target->config->every_ns;
    target->attaches++;
    free(TAKE(target->absence));
    target_take_snapshots(target);
}

// A server's forked workers share its name, so the parent of the rest will do.
static struct error *find(struct target *target, pid_t pid)
{
    if (!pid)
        TRY(find_by_name(target->config->name, true, &pid));
    TRY(process_open(pid, &target->process));
    begin_run(target);
    return NULL;
}

static void note_absence(struct target *target, const struct error *err)
{
    const char *name = target->config->name;
    if (replace_text(&target->absence, err->code == ERR_GONE
                                           ? xasprintf("waiting for a process called '%s'", name)
                                           : xasprintf("waiting, because %s", err->message)))
        target->config->say("%s", target->absence);
}

struct error *target_open(struct target *target, const struct serve_config *config,
                          struct target_hooks hooks)
{
    *target = (struct target){.config = config, .hooks = hooks};
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        target->feeds[kind] = (struct feed){.agent = WORKER_NONE, .last_blob = -1};
    AUTO(error_freep) struct error *err = find(target, config->pid);
    target->was_there_at_start = !err;
    return err && (config->pid || err->code != ERR_GONE) ? TAKE(err) : NULL;
}

static void search(struct target *target, uint64_t now_ns)
{
    AUTO(error_freep) struct error *err = find(target, 0);
    if (err)
        note_absence(target, err);
    target->next_search_ns = now_ns + MAX((clock_now_ns() - now_ns) * SEARCH_REST_FACTOR, TEND_NS);
}

static void reset_feed(const struct target *target, struct feed *feed, const char *reason)
{
    refuse_all(target, &feed->serving, reason);
    refuse_all(target, &feed->waiting, reason);
    closep(&feed->last_blob);
    feed->last_blob = -1;
    feed->lease_until_ns = 0;
    feed->figures = (struct recording_figures){0};
}

static bool has_agents(const struct target *target)
{
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (target->feeds[kind].agent.pid)
            return true;
    }
    return false;
}

static bool check_gone(struct target *target)
{
    return target->is_gone |=
           process_memory_gone(target->process) || process_exited(target->process, 0);
}

static void end_run(struct target *target)
{
    const struct serve_config *config = target->config;
    AUTO(process_closep) struct process *process = TAKE(target->process);
    bool has_execed = process_has_memory(process) && !process_exited(process, 0);
    target->absence = xasprintf("%s (PID %d) has %s", process->name, process->pid,
                                has_execed ? "started another program" : "exited");
    config->say("%s", target->absence);
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        struct feed *feed = &target->feeds[kind];
        reset_feed(target, feed, target->absence);
        free(TAKE(feed->failure));
        feed->failures = 0;
        feed->rest_until_ns = 0;
    }
    target->was_there_at_start = false;
    AUTO(error_freep) struct error *err = has_execed ? find(target, process->pid) : NULL;
    if (!target->process && config->pid) {
        target->is_ending = true;
        target->failure = TAKE(err);
    }
}

// What has never worked on a process that was there from the start is taken for a mistake in the
// command. Anything else may pass.
static void fail(struct target *target, unsigned kind, const char *reason, bool is_too_costly)
{
    struct feed *feed = &target->feeds[kind];
    feed->has_failed_now = true;
    if (check_gone(target))
        return;
    bool is_new = replace_text(&feed->failure,
                               xasprintf("cannot collect %s from %s (PID %d): %s", kind_name(kind),
                                         target->process->name, target->process->pid, reason));
    reset_feed(target, feed, feed->failure);
    uint64_t rest_ns = kind == KIND_THREADS ? PAUSE_REST_NS : RETRY_REST_NS;
    feed->rest_until_ns = clock_now_ns() + (rest_ns << MIN(feed->failures, MAX_RETRY_DOUBLINGS));
    feed->failures++;

    if (target->config->collects[kind] && !target->failure &&
        (is_too_costly || (!feed->has_ever_worked && target->was_there_at_start))) {
        target->failure = error_new(ERR_UNSUPPORTED, "%s%s", is_too_costly ? "stopped early: " : "",
                                    is_too_costly ? reason : feed->failure);
        target->is_too_costly = is_too_costly;
        target_end(target);
    } else if (is_new) {
        target->config->say("warning: %s%s", feed->failure,
                            target->config->collects[kind] ? "; it will be tried again" : "");
    }
}

static void begin_profile(struct feed *feed, uint64_t now_ns)
{
    VEC_APPEND(&feed->serving, feed->waiting.items, feed->waiting.count);
    feed->waiting.count = 0;
    feed->is_busy = true;
    feed->is_for_series = feed->is_due;
    feed->is_due = false;
    feed->asked_ns = now_ns;
}

// A process can have one tracer. Threads are looked at through ptrace, and a gate is planted and
// removed through it; an agent that met another would fall back to probes, or leave its gate.
static bool may_use_ptrace(const struct target *target, unsigned kind)
{
    const struct feed *heap = &target->feeds[RECORD_HEAP];
    if (kind == KIND_THREADS)
        return !heap->agent.pid || (heap->is_ready && !heap->is_stopping);
    return kind != RECORD_HEAP || !target->feeds[KIND_THREADS].agent.pid;
}

static void start_agent(struct target *target, unsigned kind, uint64_t now_ns)
{
    struct feed *feed = &target->feeds[kind];
    feed->is_due = target->config->collects[kind] && (feed->is_due || kind != KIND_THREADS);
    feed->has_failed_now = false;
    begin_profile(feed, now_ns);
    AUTO(error_freep)
    struct error *err =
        agent_start(&feed->agent, target->config, target->process, kind, target->run_ns);
    if (err) {
        feed->is_busy = false;
        fail(target, kind, err->message, false);
    }
}

static uint64_t tend_feed(struct target *target, unsigned kind, uint64_t now_ns)
{
    struct feed *feed = &target->feeds[kind];
    bool is_asked = feed->is_due || feed->waiting.count;
    bool stays =
        kind != KIND_THREADS && (target->config->collects[kind] || now_ns < feed->lease_until_ns);
    if (target->is_ending || target->is_gone || (!is_asked && !stays && !feed->is_busy)) {
        if (!feed->is_stopping && feed->agent.pid && may_use_ptrace(target, kind)) {
            feed->is_stopping = true;
            worker_stop(&feed->agent);
        }
        return UINT64_MAX;
    }
    if (feed->is_busy || feed->is_stopping || (!is_asked && (feed->agent.pid || !stays)))
        return UINT64_MAX;
    if (now_ns < feed->rest_until_ns)
        return feed->rest_until_ns;

    if (!feed->agent.pid && may_use_ptrace(target, kind)) {
        start_agent(target, kind, now_ns);
    } else if (feed->agent.pid && kind != KIND_THREADS) {
        begin_profile(feed, now_ns);
        wire_send(feed->agent.fd, &(struct wire_message){.type = WIRE_SNAPSHOT}, -1);
    }
    return UINT64_MAX;
}

uint64_t target_tend(struct target *target)
{
    uint64_t now_ns = clock_now_ns(), every_ns = target->config->every_ns;
    if (target->process && check_gone(target) && !has_agents(target) && !target->is_ending)
        end_run(target);
    if (!target->process && !target->is_ending && now_ns >= target->next_search_ns)
        search(target, now_ns);
    if (!target->process)
        return now_ns + TEND_NS;

    if (now_ns >= target->next_due_ns) {
        target_take_snapshots(target);
        target->next_due_ns += ALIGN_DOWN(now_ns - target->next_due_ns, every_ns) + every_ns;
    }
    uint64_t wake_ns = MIN(now_ns + TEND_NS, target->next_due_ns);
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        uint64_t feed_ns = tend_feed(target, kind, now_ns);
        wake_ns = MIN(wake_ns, feed_ns);
    }
    return wake_ns;
}

static void announce(struct target *target)
{
    AUTO(freep) char *trouble = target_trouble(target);
    if (trouble || target->is_announced)
        return;
    target->is_announced = true;
    char methods[512] = "";
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (target->config->collects[kind])
            snprintf(methods + strlen(methods), sizeof(methods) - strlen(methods), "%s%s",
                     *methods ? "; " : "", target->feeds[kind].method);
    }
    target->config->say("recording %s (PID %d, %s), with a snapshot every %s",
                        target->process->name, target->process->pid, methods,
                        units_time(target->config->every_ns).text);
}

// An agent rests for as long as a snapshot took, so scrapes can have half a core at most.
static void take_profile(struct target *target, unsigned kind, struct wire_message *message,
                         int blob)
{
    struct feed *feed = &target->feeds[kind];
    uint64_t now_ns = clock_now_ns();
    feed->rest_until_ns =
        now_ns + MAX(feed->is_ready ? now_ns - feed->asked_ns : 0, SNAPSHOT_REST_NS);
    if (kind == KIND_THREADS) {
        feed->rest_until_ns = now_ns + MAX(message->pause_ns * PAUSE_REST_FACTOR, PAUSE_REST_NS);
        closep(&feed->last_blob);
        feed->last_blob = dup(blob);
        feed->failures = 0;
        target->pauses++;
        target->pause_seconds += clock_seconds(message->pause_ns);
    }
    snprintf(feed->method, sizeof(feed->method), "%.*s", (int)sizeof(feed->method) - 1,
             message->text);
    feed->figures = message->recording;
    feed->is_busy = false;
    feed->is_ready = feed->has_ever_worked = true;
    feed->is_stopping |= message->is_last;
    free(TAKE(feed->failure));

    VEC_FOREACH (id, &feed->serving)
        answer(target, *id, message->snapshot.time_ns, blob);
    feed->serving.count = 0;
    if (target->config->collects[kind] && (feed->is_for_series || message->is_last)) {
        wire_set_text(message, "%s", target->config->name ?: target->process->name);
        target->hooks.keep(target->hooks.context, message, blob);
    }
    announce(target);
}

static void take_end(struct target *target, unsigned kind)
{
    struct feed *feed = &target->feeds[kind];
    int status = worker_end(&feed->agent);
    if (!feed->has_failed_now && WIFSIGNALED(status) &&
        (feed->is_busy || (!feed->is_stopping && kind != KIND_THREADS))) {
        AUTO(freep) char *reason = xasprintf("its agent was killed by signal %d", WTERMSIG(status));
        fail(target, kind, reason, false);
    }
    refuse_all(target, &feed->serving, "the process has gone");
    feed->is_ready = feed->is_busy = feed->is_stopping = false;
}

void target_receive(struct target *target, unsigned kind)
{
    struct feed *feed = &target->feeds[kind];
    struct wire_message message;
    AUTO(closep) int blob = -1;
    if (!wire_receive(feed->agent.fd, &message, &blob))
        take_end(target, kind);
    else if (message.type == WIRE_PROFILE)
        take_profile(target, kind, &message, blob);
    else if (message.type == WIRE_FIGURES)
        feed->figures = message.recording;
    else if (message.type == WIRE_FAILURE)
        fail(target, kind, message.text, message.is_too_costly);
}

void target_request(struct target *target, const struct wire_message *request)
{
    unsigned kind = request->kind;
    struct feed *feed = &target->feeds[kind];
    uint64_t now_ns = clock_now_ns();
    bool is_resting = now_ns < feed->rest_until_ns;
    if (!target->config->collects[kind] && kind != RECORD_CPU && kind != KIND_THREADS) {
        AUTO(freep)
        char *text = xasprintf("%s is not recorded; add it to --type", kind_name(kind));
        refuse(target, request->id, 404, text);
    } else if (target->is_ending || !target->process) {
        refuse(target, request->id, 503, target->absence ?: "heapsnap is ending");
    } else if (feed->failure && is_resting) {
        refuse(target, request->id, 503, feed->failure);
    } else if (feed->last_blob >= 0 && is_resting && !request->is_fresh) {
        answer(target, request->id, 0, feed->last_blob);
    } else if (feed->waiting.count == MAX_WAITING) {
        refuse(target, request->id, 503, "too many requests are waiting");
    } else {
        VEC_PUSH(&feed->waiting, request->id);
        if (request->is_fresh && kind != KIND_THREADS)
            feed->rest_until_ns = 0; // the end of a time that was asked for
        feed->lease_until_ns = MAX(feed->lease_until_ns,
                                   now_ns + MIN(request->lease_ns, MAX_LEASE_NS) + LEASE_GRACE_NS);
    }
}

void target_take_snapshots(struct target *target)
{
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        target->feeds[kind].is_due = target->config->collects[kind];
}

void target_end(struct target *target)
{
    target->is_ending = true;
}

bool target_has_ended(const struct target *target)
{
    return target->is_ending && !has_agents(target);
}

char *target_trouble(const struct target *target)
{
    if (!target->process)
        return xstrdup(target->absence ?: "looking for the process");
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        const struct feed *feed = &target->feeds[kind];
        if (!target->config->collects[kind])
            continue;
        if (feed->failure)
            return xstrdup(feed->failure);
        if (kind == KIND_THREADS ? feed->last_blob < 0 : !feed->is_ready)
            return xasprintf("attaching to %s (PID %d)", target->process->name,
                             target->process->pid);
    }
    return NULL;
}

void target_free(struct target *target)
{
    for (unsigned kind = 0; target->config && kind < KIND_COUNT; kind++) {
        struct feed *feed = &target->feeds[kind];
        worker_end(&feed->agent);
        closep(&feed->last_blob);
        free(feed->waiting.items);
        free(feed->serving.items);
        free(feed->failure);
    }
    process_close(target->process);
    error_free(target->failure);
    free(target->absence);
}
