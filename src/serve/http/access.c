#include "serve/http/access.h"

#include <event2/bufferevent.h>

#include "base/base64.h"
#include "serve/http/peer.h"

static const char *header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

// Its time does not tell how much of the secret was right.
static bool shows(const char *given, const char *scheme, const char *secret)
{
    if (strncasecmp(given, scheme, strlen(scheme)) != 0)
        return false;
    given += strlen(scheme);
    size_t given_bytes = strlen(given), secret_bytes = strlen(secret);
    volatile unsigned difference = given_bytes != secret_bytes;
    for (size_t i = 0; i < given_bytes; i++)
        difference |= (unsigned char)(given[i] ^ secret[i % secret_bytes]);
    return !difference;
}

static bool has_trusted_user(const struct serve_config *config, struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    uid_t user;
    return connection &&
           peer_find_user(bufferevent_getfd(evhttp_connection_get_bufferevent(connection)),
                          &user) &&
           (!user || user == config->invokers[0] || user == config->invokers[1] ||
            user == *config->target_user);
}

bool access_is_trusted(const struct serve_config *config, struct evhttp_request *request)
{
    if (!config->token)
        return config->serves_anyone || has_trusted_user(config, request);
    const char *given = header(request, "Authorization") ?: "";
    AUTO(freep) char *pair = xasprintf(ACCESS_USER ":%s", config->token);
    AUTO(freep) char *basic = base64_encode(pair, strlen(pair));
    return shows(given, "Bearer ", config->token) || shows(given, "Basic ", basic);
}

// A link may be followed, but another site's page may not make the browser fetch anything.
static bool is_from_other_site(struct evhttp_request *request)
{
    const char *site = header(request, "Sec-Fetch-Site") ?: "none";
    return strcmp(site, "none") != 0 && strcmp(site, "same-origin") != 0 &&
           strcmp(header(request, "Sec-Fetch-Dest") ?: "", "document") != 0;
}

unsigned access_check(const struct serve_config *config, struct evhttp_request *request,
                      bool is_public, const char **ret_reason)
{
    // A site can point its own name at 127.0.0.1, and then read what a browser fetches from here.
    const char *host = header(request, "Host");
    if (host && address_is_loopback(&config->address) && !address_host_is_loopback(host)) {
        *ret_reason = "the Host header names another machine; use localhost or 127.0.0.1";
        return 403;
    }
    if (is_from_other_site(request)) {
        *ret_reason = "requests from other sites' pages are refused";
        return 403;
    }
    if (is_public || access_is_trusted(config, request))
        return HTTP_OK;
    if (!config->token) {
        *ret_reason = "this answers only root, the user who started heapsnap and the process's own "
                      "user; for others, start it with --token-file or --no-auth";
        return 403;
    }
    *ret_reason = "this needs the token of --token-file, as a bearer token or as the password of "
                  "the user " ACCESS_USER;
    return 401;
}
