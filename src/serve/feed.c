#include "serve/feed.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define SNAPSHOT_REST_NS (20 * NS_PER_MS)
#define PAUSE_REST_NS (5 * NS_PER_S)
#define PAUSE_REST_FACTOR 1000
#define LEASE_GRACE_NS (5 * NS_PER_S) // bridges one scrape and the next
#define MAX_LEASE_NS (3600 * NS_PER_S)
#define RETRY_REST_NS NS_PER_S
#define MAX_RETRY_DOUBLINGS 6
#define MAX_WAITING 1024

void feed_init(struct feed *feed, const struct serve_config *config, unsigned kind,
               struct feed_hooks hooks)
{
    *feed = (struct feed){
        .config = config, .hooks = hooks, .kind = kind, .agent = WORKER_NONE, .last_blob = -1};
}

void feed_free(struct feed *feed)
{
    worker_end(&feed->agent);
    closep(&feed->last_blob);
    free(feed->waiting.items);
    free(feed->serving.items);
    free(feed->failure);
}

static bool is_collected(const struct feed *feed)
{
    return feed->config->collects[feed->kind];
}

static void refuse(const struct feed *feed, uint64_t id, unsigned status, const char *text)
{
    struct wire_message answer = {.type = WIRE_ANSWER, .id = id, .status = status};
    wire_set_text(&answer, "%s", text);
    feed->hooks.answer(feed->hooks.context, &answer, -1);
}

static void refuse_all(const struct feed *feed, id_list *ids, const char *text)
{
    VEC_FOREACH (id, ids)
        refuse(feed, *id, 503, text);
    ids->count = 0;
}

// @time_ns is 0 for a profile that was made before the request.
static void answer(const struct feed *feed, uint64_t id, int64_t time_ns, int blob)
{
    struct wire_message message = {
        .type = WIRE_ANSWER, .id = id, .status = 200, .snapshot.time_ns = time_ns};
    feed->hooks.answer(feed->hooks.context, &message, blob);
}

static void reset(struct feed *feed, const char *reason)
{
    refuse_all(feed, &feed->serving, reason);
    refuse_all(feed, &feed->waiting, reason);
    closep(&feed->last_blob);
    feed->last_blob = -1;
    feed->lease_until_ns = 0;
    feed->figures = (struct recording_figures){0};
}

bool feed_fail(struct feed *feed, const char *reason)
{
    AUTO(freep) char *last = feed->failure;
    feed->failure = xstrdup(reason);
    reset(feed, reason);
    uint64_t rest_ns = feed->kind == KIND_THREADS ? PAUSE_REST_NS : RETRY_REST_NS;
    feed->rest_until_ns = clock_now_ns() + (rest_ns << MIN(feed->failures, MAX_RETRY_DOUBLINGS));
    feed->failures++;
    return !last || strcmp(last, reason) != 0;
}

void feed_forget(struct feed *feed, const char *reason)
{
    reset(feed, reason);
    free(TAKE(feed->failure));
    feed->failures = 0;
    feed->rest_until_ns = 0;
}

bool feed_is_working(const struct feed *feed)
{
    return feed->kind == KIND_THREADS ? feed->last_blob >= 0 : feed->is_ready;
}

static void begin_profile(struct feed *feed)
{
    VEC_APPEND(&feed->serving, feed->waiting.items, feed->waiting.count);
    feed->waiting.count = 0;
    feed->is_busy = true;
    feed->is_for_series = feed->is_due;
    feed->is_due = false;
    feed->asked_ns = clock_now_ns();
}

static struct error *start_agent(struct feed *feed, const struct feed_scene *scene)
{
    TRY(agent_start(&feed->agent, feed->config, scene->process, feed->kind, scene->run_ns));
    feed->is_due = is_collected(feed) && (feed->is_due || feed->kind != KIND_THREADS);
    feed->has_failed_now = false;
    begin_profile(feed);
    return NULL;
}

struct error *feed_tend(struct feed *feed, const struct feed_scene *scene, uint64_t *wake_ns)
{
    uint64_t now_ns = clock_now_ns();
    bool is_asked = feed->is_due || feed->waiting.count;
    bool stays =
        feed->kind != KIND_THREADS && (is_collected(feed) || now_ns < feed->lease_until_ns);
    if (scene->must_let_go || (!is_asked && !stays && !feed->is_busy)) {
        if (!feed->is_stopping && feed->agent.pid && scene->may_use_ptrace) {
            feed->is_stopping = true;
            worker_stop(&feed->agent);
        }
        return NULL;
    }
    if (feed->is_busy || feed->is_stopping || (!is_asked && feed->agent.pid))
        return NULL;

    if (now_ns < feed->rest_until_ns) {
        *wake_ns = MIN(*wake_ns, feed->rest_until_ns);
    } else if (!feed->agent.pid && scene->may_use_ptrace) {
        return start_agent(feed, scene);
    } else if (feed->agent.pid && feed->kind != KIND_THREADS) {
        begin_profile(feed);
        wire_send(feed->agent.fd, &(struct wire_message){.type = WIRE_SNAPSHOT}, -1);
    }
    return NULL;
}

// An agent rests for as long as a profile took, so scrapes can have half a core at most.
static void take_profile(struct feed *feed, struct wire_message *message, int blob,
                         const char *subject)
{
    uint64_t now_ns = clock_now_ns();
    feed->rest_until_ns =
        now_ns + MAX(feed->is_ready ? now_ns - feed->asked_ns : 0, SNAPSHOT_REST_NS);
    if (feed->kind == KIND_THREADS) {
        feed->rest_until_ns = now_ns + MAX(message->pause_ns * PAUSE_REST_FACTOR, PAUSE_REST_NS);
        closep(&feed->last_blob);
        feed->last_blob = dup(blob);
        feed->failures = 0;
        feed->pauses++;
        feed->pause_seconds += clock_seconds(message->pause_ns);
    }
    snprintf(feed->method, sizeof(feed->method), "%.*s", (int)sizeof(feed->method) - 1,
             message->text);
    feed->figures = message->recording;
    feed->is_busy = false;
    feed->is_ready = feed->has_ever_worked = true;
    feed->is_stopping |= message->is_last;
    free(TAKE(feed->failure));

    VEC_FOREACH (id, &feed->serving)
        answer(feed, *id, message->snapshot.time_ns, blob);
    feed->serving.count = 0;
    if (is_collected(feed) && (feed->is_for_series || message->is_last)) {
        wire_set_text(message, "%s", subject);
        feed->hooks.keep(feed->hooks.context, message, blob);
    }
}

static struct error *take_end(struct feed *feed)
{
    int status = worker_end(&feed->agent);
    bool was_needed = feed->is_busy || (!feed->is_stopping && feed->kind != KIND_THREADS);
    feed->is_ready = feed->is_busy = feed->is_stopping = false;
    if (!feed->has_failed_now && WIFSIGNALED(status) && was_needed)
        return error_new(ERR_OS, "its agent was killed by signal %d", WTERMSIG(status));
    refuse_all(feed, &feed->serving, "the process has gone");
    return NULL;
}

struct error *feed_receive(struct feed *feed, const char *subject)
{
    struct wire_message message;
    AUTO(closep) int blob = -1;
    if (!wire_receive(feed->agent.fd, &message, &blob))
        return take_end(feed);
    if (message.type == WIRE_FAILURE) {
        feed->has_failed_now = true;
        feed->is_too_costly = message.is_too_costly;
        feed->has_left_gate |= message.has_left_gate;
        return error_new(ERR_OS, "%s", message.text);
    }
    if (message.type == WIRE_PROFILE)
        take_profile(feed, &message, blob, subject);
    else
        feed->figures = message.recording;
    return NULL;
}

void feed_request(struct feed *feed, const struct wire_message *request, const char *refusal)
{
    uint64_t now_ns = clock_now_ns();
    bool is_resting = now_ns < feed->rest_until_ns;
    if (!config_offers(feed->config, feed->kind)) {
        AUTO(freep)
        char *text = xasprintf("%s is not recorded; add it to --type", kind_name(feed->kind));
        refuse(feed, request->id, 404, text);
    } else if (refusal || (feed->failure && is_resting)) {
        refuse(feed, request->id, 503, refusal ?: feed->failure);
    } else if (feed->last_blob >= 0 && is_resting && !request->is_fresh) {
        answer(feed, request->id, 0, feed->last_blob);
    } else if (feed->waiting.count == MAX_WAITING) {
        refuse(feed, request->id, 503, "too many requests are waiting");
    } else {
        VEC_PUSH(&feed->waiting, request->id);
        if (request->is_fresh && feed->kind != KIND_THREADS)
            feed->rest_until_ns = 0; // the end of a time that was asked for
        feed->lease_until_ns = MAX(feed->lease_until_ns,
                                   now_ns + MIN(request->lease_ns, MAX_LEASE_NS) + LEASE_GRACE_NS);
    }
}
