#include "serve/push/service.h"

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

// Pyroscope's /ingest answers 422 for whatever goes wrong past reading the request, and only the
// text tells what it was.
enum refusal service_read_refusal(long status, const char *text)
{
    static const struct {
        const char *words;
        enum refusal refusal;
    } signs[] = {
        {"exceeds the size limit", REFUSAL_TOO_LARGE},
        {"exceeds the samples count limit", REFUSAL_TOO_LARGE},
        {"exceeds maximum", REFUSAL_TOO_LARGE},
        {"rate limit", REFUSAL_TOO_FAST},
        {"invalid_argument", REFUSAL_FINAL},
        {"parsing IngestInput", REFUSAL_FINAL},
    };
    for (size_t i = 0; (status == 400 || status == 422) && i < ARRAY_SIZE(signs); i++) {
        if (strstr(text, signs[i].words))
            return signs[i].refusal;
    }
    switch (status) {
    case 413:
        return REFUSAL_TOO_LARGE;
    case 422:
        return REFUSAL_UNCLEAR;
    case 429:
        return REFUSAL_TOO_FAST;
    default:
        return !status || status == 401 || status == 403 || status == 408 || status >= 500
                   ? REFUSAL_PASSING
                   : REFUSAL_FINAL;
    }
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
