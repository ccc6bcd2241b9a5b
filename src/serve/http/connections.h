// Limits the clients of an HTTP server, which libevent does not: how many there are, and how long
// each may take over its request and over the reply. When they are too many, the oldest that is not
// waiting for us goes, so that idle ones cannot keep a scraper out.
#pragma once

#include <event2/http.h>
#include <stdbool.h>

#include "base/vec.h"

#define CONNECTIONS_MAX 512

struct connections {
    VEC(struct connection *) open; // the oldest first
};

void connections_watch(struct connections *connections, struct evhttp *http);

/** @request has been read whole. Its connection is read no further, and has no time limit until
 *  connections_begin_reply(). */
void connections_hold(struct connections *connections, struct evhttp_request *request);
void connections_begin_reply(struct connections *connections, struct evhttp_request *request);

/** Whether the client of a request that is held has closed its end. */
bool connections_is_abandoned(const struct connections *connections,
                              struct evhttp_request *request);
