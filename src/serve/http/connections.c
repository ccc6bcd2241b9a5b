#include "serve/http/connections.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <poll.h>

#define REQUEST_SECONDS 10
#define REPLY_SECONDS 60

struct connection {
    struct connections *all;
    struct bufferevent *stream;
    struct evhttp_connection *http; // NULL until libevent has made it
    struct event *timer;
    bool is_held;
};

static void forget(struct connection *connection)
{
    struct connections *all = connection->all;
    size_t kept = 0;
    VEC_FOREACH (other, &all->open) {
        if (*other != connection)
            all->open.items[kept++] = *other;
    }
    all->open.count = kept;
    event_free(connection->timer);
    free(connection);
}

static void on_close(struct evhttp_connection *http __attribute__((unused)), void *context)
{
    forget(context);
}

static void make_room(struct connections *all)
{
    VEC_FOREACH (connection, &all->open) {
        if (all->open.count > CONNECTIONS_MAX && (*connection)->http && !(*connection)->is_held) {
            evhttp_connection_free((*connection)->http);
            return;
        }
    }
}

// libevent 2.1 has no callback for a new connection, only one that makes its stream. So this runs
// right after that, before anything is read, when the stream's context has become the connection.
static void adopt(struct connection *connection)
{
    void *http = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    bufferevent_decref(connection->stream);
    if (!http) {
        forget(connection);
        return;
    }
    connection->http = http;
    evhttp_connection_set_closecb(http, on_close, connection);
    evtimer_add(connection->timer, &(struct timeval){.tv_sec = REQUEST_SECONDS});
    make_room(connection->all);
}

static void on_timer(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                     void *context)
{
    struct connection *connection = context;
    if (connection->http)
        evhttp_connection_free(connection->http);
    else
        adopt(connection);
}

static struct bufferevent *make_stream(struct event_base *base, void *context)
{
    struct connection *connection = xzalloc(sizeof(*connection));
    connection->all = context;
    connection->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    connection->timer = evtimer_new(base, on_timer, connection);
    if (!connection->stream || !connection->timer)
        alloc_fail();
    bufferevent_incref(connection->stream);
    event_active(connection->timer, EV_TIMEOUT, 0);
    VEC_PUSH(&connection->all->open, connection);
    return connection->stream;
}

void connections_watch(struct connections *connections, struct evhttp *http)
{
    *connections = (struct connections){0};
    evhttp_set_bevcb(http, make_stream, connections);
}

// NULL if the client has gone.
static struct connection *find(const struct connections *connections,
                               struct evhttp_request *request)
{
    const struct evhttp_connection *http = evhttp_request_get_connection(request);
    VEC_FOREACH (connection, &connections->open) {
        if (http && (*connection)->http == http)
            return *connection;
    }
    return NULL;
}

void connections_hold(struct connections *connections, struct evhttp_request *request)
{
    struct connection *connection = find(connections, request);
    if (!connection)
        return;
    connection->is_held = true;
    bufferevent_disable(connection->stream, EV_READ);
    evtimer_del(connection->timer);
}

void connections_begin_reply(struct connections *connections, struct evhttp_request *request)
{
    struct connection *connection = find(connections, request);
    if (!connection)
        return;
    connection->is_held = false;
    evtimer_add(connection->timer, &(struct timeval){.tv_sec = REPLY_SECONDS});
}

bool connections_is_abandoned(const struct connections *connections, struct evhttp_request *request)
{
    const struct connection *connection = find(connections, request);
    return !connection ||
           poll(&(struct pollfd){bufferevent_getfd(connection->stream), POLLRDHUP, 0}, 1, 0) > 0;
}
