#include "serve/http/front.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "serve/http/access.h"
#include "serve/http/connections.h"
#include "serve/http/convert.h"

#define MAX_HEADER_BYTES (16 * KIB)
#define MAX_CALLS 64
#define MAX_TIMED_CALLS 16
#define ANSWER_SECONDS 120
#define TEXT_TYPE "text/plain; charset=utf-8"
#define HTML_TYPE "text/html; charset=utf-8"
#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define PPROF_TYPE "application/octet-stream"

struct front {
    const struct serve_config *config;
    int listen_fd, fd;
    struct event_base *base;
    struct connections connections;
    struct converter converter;
    VEC(struct call *) calls;
    uint64_t last_id;
};

/** A request that is waiting for the supervisor, or for its seconds to pass. */
struct call {
    struct front *front;
    struct evhttp_request *request;
    struct route route;
    uint64_t id; // of the question that is open; or 0
    int first_blob;
    struct event *timer;
};

// One request to a connection, so that none is ever idle.
static void reply(struct front *front, struct evhttp_request *request, unsigned status,
                  const char *type)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "X-Frame-Options", "DENY");
    if (status != HTTP_OK)
        evhttp_add_header(headers, "X-Go-Pprof", "1"); // so that pprof shows the text
    if (status == 401)
        evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"heapsnap\"");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    connections_begin_reply(&front->connections, request);
    evhttp_send_reply(request, (int)status, NULL, NULL);
}

static void reply_text(struct front *front, struct evhttp_request *request, unsigned status,
                       const char *text)
{
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    reply(front, request, status, TEXT_TYPE);
}

static void call_free(struct call *call)
{
    struct front *front = call->front;
    VEC_FOREACH (other, &front->calls) {
        if (*other == call)
            *other = front->calls.items[--front->calls.count];
    }
    closep(&call->first_blob);
    event_free(call->timer);
    free(call);
}

static void end_with_text(struct call *call, unsigned status, const char *text)
{
    reply_text(call->front, call->request, status, text);
    call_free(call);
}

// The blob is mapped, not copied, so slow readers of one profile share its memory.
static void end_with_blob(struct call *call, int blob, const char *type)
{
    struct stat info;
    struct evbuffer_file_segment *segment =
        fstat(blob, &info) == 0
            ? evbuffer_file_segment_new(blob, 0, info.st_size, EVBUF_FS_DISABLE_SENDFILE)
            : NULL;
    if (!segment || evbuffer_add_file_segment(evhttp_request_get_output_buffer(call->request),
                                              segment, 0, info.st_size) != 0) {
        end_with_text(call, 500, "cannot read the answer");
        return;
    }
    evbuffer_file_segment_free(segment);
    reply(call->front, call->request, HTTP_OK, type);
    call_free(call);
}

static void ask(struct call *call)
{
    static const enum wire_type types[] = {[ROUTE_PAGE] = WIRE_GET_PAGE,
                                           [ROUTE_PROFILE] = WIRE_GET_PROFILE,
                                           [ROUTE_METRICS] = WIRE_GET_METRICS,
                                           [ROUTE_HEALTH] = WIRE_GET_HEALTH};
    const struct route *route = &call->route;
    call->id = ++call->front->last_id;
    evtimer_add(call->timer, &(struct timeval){.tv_sec = ANSWER_SECONDS});
    wire_send(call->front->fd,
              &(struct wire_message){
                  .type = types[route->action],
                  .kind = route->kind,
                  .id = call->id,
                  .lease_ns = call->first_blob < 0 ? route->seconds * NS_PER_S : 0,
                  .is_fresh = call->first_blob >= 0,
                  .page = route->page,
              },
              -1);
}

static void on_timer(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                     void *context)
{
    struct call *call = context;
    if (call->id)
        end_with_text(call, 504, "heapsnap took too long to answer");
    else
        ask(call);
}

// The seconds count from when the first profile was taken, not from when its frames had names.
static void wait_for_second(struct call *call, int64_t first_ns, int first_blob)
{
    int64_t whole_ns = (int64_t)(call->route.seconds * NS_PER_S);
    int64_t past_ns = first_ns ? (int64_t)clock_read_ns(CLOCK_REALTIME) - first_ns : 0;
    int64_t left_us = (whole_ns - MIN(MAX(past_ns, 0), whole_ns)) / 1000;
    call->id = 0;
    call->first_blob = dup(first_blob);
    event_add(call->timer, &(struct timeval){left_us / 1000000, left_us % 1000000});
}

// SERVICE-TYPE-TIME.pb.gz
static void name_download(const struct call *call, const char *process_name)
{
    AUTO(freep) char *service = xstrdup(call->front->config->labels.service ?: process_name);
    for (char *at = service; *(at += strspn(at, TEXT_PORTABLE_CHARS));)
        *at = '_';
    char when[32];
    strftime(when, sizeof(when), "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    AUTO(freep)
    char *value =
        xasprintf("attachment; filename=\"%.100s-%s-%s.pb.gz\"", service,
                  call->route.shows_allocs ? "allocs" : kind_name(call->route.kind), when);
    evhttp_add_header(evhttp_request_get_output_headers(call->request), "Content-Disposition",
                      value);
}

static void take_profile(struct call *call, const struct wire_message *answer, int blob)
{
    const struct route *route = &call->route;
    if (route->seconds && call->first_blob < 0) {
        wait_for_second(call, answer->snapshot.time_ns, blob);
        return;
    }
    AUTO(closep) int converted = -1;
    AUTO(error_freep)
    struct error *err =
        convert_for_route(&call->front->converter, route, call->first_blob, blob, &converted);
    if (err) {
        end_with_text(call, err->code == ERR_GONE ? 503 : 500, err->message);
        return;
    }
    if (!route->is_text)
        name_download(call, answer->text);
    end_with_blob(call, converted, route->is_text ? TEXT_TYPE : PPROF_TYPE);
}

static void on_answer(evutil_socket_t fd, short what __attribute__((unused)), void *context)
{
    struct front *front = context;
    struct wire_message answer;
    AUTO(closep) int blob = -1;
    if (!wire_receive(fd, &answer, &blob)) {
        event_base_loopbreak(front->base);
        return;
    }
    struct call *call = NULL;
    VEC_FOREACH (other, &front->calls)
        call = (*other)->id == answer.id ? *other : call;
    if (!call)
        return;

    if (call->route.action == ROUTE_HEALTH && answer.status != HTTP_OK &&
        !access_is_trusted(front->config, call->request))
        end_with_text(call, answer.status, "not recording");
    else if (call->route.action == ROUTE_HEALTH || answer.status != HTTP_OK)
        end_with_text(call, answer.status, answer.text);
    else if (call->route.action == ROUTE_PROFILE)
        take_profile(call, &answer, blob);
    else
        end_with_blob(call, blob, call->route.action == ROUTE_PAGE ? HTML_TYPE : METRICS_TYPE);
}

// Or a few interrupted runs of pprof would keep everyone else out for minutes.
static void end_abandoned_calls(struct front *front)
{
    for (size_t i = front->calls.count; i-- > 0;) {
        struct call *call = front->calls.items[i];
        if (call->route.seconds && connections_is_abandoned(&front->connections, call->request))
            end_with_text(call, 503, "the client has closed its end");
    }
}

static bool has_room(const struct front *front, const struct route *route)
{
    size_t timed = 0;
    VEC_FOREACH (call, &front->calls)
        timed += (*call)->route.seconds != 0;
    return front->calls.count < MAX_CALLS && (!route->seconds || timed < MAX_TIMED_CALLS);
}

static void begin_call(struct front *front, struct evhttp_request *request,
                       const struct route *route)
{
    if (!has_room(front, route))
        end_abandoned_calls(front);
    if (!has_room(front, route)) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", "1");
        reply_text(front, request, 503, "too many requests are in progress");
        return;
    }
    struct call *call = xzalloc(sizeof(*call));
    *call = (struct call){front, request, *route, 0, -1, evtimer_new(front->base, on_timer, call)};
    VEC_PUSH(&front->calls, call);
    ask(call);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct front *front = context;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *refusal;
    struct route route;
    connections_hold(&front->connections, request);
    AUTO(error_freep)
    struct error *err = route_parse(front->config, evhttp_uri_get_path(uri) ?: "",
                                    evhttp_uri_get_query(uri), &route);
    unsigned status =
        access_check(front->config, request, !err && route.action == ROUTE_HEALTH, &refusal);
    if (status != HTTP_OK) {
        reply_text(front, request, status, refusal);
    } else if (err) {
        reply_text(front, request, err->code == ERR_USAGE ? 400 : 404, err->message);
    } else if (route.action == ROUTE_INDEX) {
        AUTO(freep) char *index = route_index(front->config);
        evbuffer_add(evhttp_request_get_output_buffer(request), index, strlen(index));
        reply(front, request, HTTP_OK, HTML_TYPE);
    } else {
        begin_call(front, request, &route);
    }
}

// Its warnings are of clients' mistakes, and would let them fill the log.
static void ignore_log(int severity __attribute__((unused)),
                       const char *text __attribute__((unused)))
{
}

static struct error *serve(struct front *front)
{
    TRY(worker_drop_privileges());
    event_set_log_callback(ignore_log);
    front->last_id = clock_now_ns(); // answers to a front that has died may still come
    front->base = event_base_new();
    struct evhttp *http = front->base ? evhttp_new(front->base) : NULL;
    if (!http || evhttp_accept_socket(http, front->listen_fd) != 0)
        return error_os(errno, "cannot start libevent");
    evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_gencb(http, on_request, front);
    connections_watch(&front->connections, http);
    event_add(event_new(front->base, front->fd, EV_READ | EV_PERSIST, on_answer, front), NULL);
    event_base_dispatch(front->base);
    return NULL;
}

static void run(void *context, int fd)
{
    struct front *front = context;
    front->fd = fd;
    wire_send_error(fd, serve(front));
}

struct error *front_start(struct worker *worker, const struct serve_config *config, int listen_fd)
{
    struct front front = {.config = config, .listen_fd = listen_fd};
    return worker_start(worker, &(struct worker_job){"heapsnap-http", run, &front, {listen_fd}});
}
