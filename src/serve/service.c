#include "serve/service.h"

#include <event2/http.h>

#include "base/text.h"

const struct service *service_of(const struct push_config *push)
{
    return text_starts_with(push->destination, SERVICE_GCP_PREFIX) ? &service_gcp
                                                                   : &service_pyroscope;
}

bool service_takes(unsigned kind)
{
    return kind == RECORD_HEAP || kind == RECORD_CPU || kind == KIND_THREADS;
}

struct error *service_check_url(const struct push_config *push, const char *url)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);
    const char *problem = NULL;
    if (!uri || !(text_starts_with(url, "http://") || text_starts_with(url, "https://")) ||
        !*(evhttp_uri_get_host(uri) ?: ""))
        problem = "it is not an address such as https://host:4040";
    else if (evhttp_uri_get_userinfo(uri))
        problem = "credentials in an address would show in ps; put USER:PASSWORD in "
                  "--push-token-file";
    else if (evhttp_uri_get_query(uri) || evhttp_uri_get_fragment(uri))
        problem = "the address may have no '?' or '#'; use --service and --label";
    else if (push->token_path && !push->is_insecure && text_starts_with(url, "http://") &&
             !address_host_is_loopback(evhttp_uri_get_host(uri)))
        problem = "the token would cross the network unencrypted; use https://, or add "
                  "--push-insecure";
    if (uri)
        evhttp_uri_free(uri);
    return problem ? error_new(ERR_USAGE, "%s", problem) : NULL;
}

char *service_join(const char *url, const char *path)
{
    AUTO(freep) char *base = xstrndup(url, strlen(url) - text_ends_with(url, "/"));
    return xasprintf("%s%s", base, text_ends_with(base, path) ? "" : path);
}
