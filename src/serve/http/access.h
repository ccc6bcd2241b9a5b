// Who may ask the HTTP server for anything.
#pragma once

#include <event2/http.h>

#include "serve/config.h"

#define ACCESS_USER "heapsnap" // for clients that know only passwords, as browsers do

/** Whether @request shows the token. Without one: whether it comes from root, from whoever started
 *  heapsnap or from the process's own user, or anyone is served. */
bool access_is_trusted(const struct serve_config *config, struct evhttp_request *request);

/** Returns 200, or else a status and its reason. */
unsigned access_check(const struct serve_config *config, struct evhttp_request *request,
                      bool is_public, const char **ret_reason);
