#include "serve/http/route.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

#define GO_PREFIX "/debug/pprof/"
#define GPERFTOOLS_PREFIX "/pprof/"
#define CPU_SECONDS 30
#define MAX_TIME_MS (INT64_MAX / NS_PER_MS - 1)

static const struct named_profile {
    const char *name;
    unsigned kind;
    const char *help;
} profiles[] = {
    {"heap", RECORD_HEAP, "What has been allocated since heapsnap attached, and is still live."},
    {"allocs", RECORD_HEAP, "The same profile, showing all that has been allocated."},
    {"profile", RECORD_CPU, "CPU time over the next 30 seconds."},
    {"goroutine", KIND_THREADS, "The stack of every thread, or of every goroutine."},
    {"mmap", RECORD_MMAP, "Mappings that have been made, and are still there."},
    {"faults", RECORD_FAULTS, "Pages that have been touched."},
};

static struct error *find_profile(const char *name, struct route *route)
{
    for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
        if (strcmp(name, profiles[i].name) != 0)
            continue;
        route->action = ROUTE_PROFILE;
        route->kind = profiles[i].kind;
        route->shows_allocs = strcmp(name, "allocs") == 0;
        route->seconds = route->kind == RECORD_CPU ? CPU_SECONDS : 0;
        return NULL;
    }
    return error_new(ERR_UNSUPPORTED, "heapsnap has no such profile; " GO_PREFIX " lists them");
}

static struct error *parse_path(const char *path, struct route *route)
{
    if (strcmp(path, "/") == 0)
        route->action = ROUTE_PAGE;
    else if (strcmp(path, "/metrics") == 0)
        route->action = ROUTE_METRICS;
    else if (strcmp(path, "/healthz") == 0)
        route->action = ROUTE_HEALTH;
    else if (strcmp(path, GO_PREFIX) == 0 || strcmp(path, "/debug/pprof") == 0)
        route->action = ROUTE_INDEX;
    else if (text_starts_with(path, GO_PREFIX))
        return find_profile(path + strlen(GO_PREFIX), route);
    else if (text_starts_with(path, GPERFTOOLS_PREFIX))
        return find_profile(path + strlen(GPERFTOOLS_PREFIX), route);
    else
        return error_new(ERR_UNSUPPORTED,
                         "there is no such page; try /, " GO_PREFIX " or /metrics");
    return NULL;
}

// It stays as it is if the query has no such field.
static struct error *get_number(const struct evkeyvalq *fields, const char *name, uint64_t min,
                                uint64_t max, uint64_t *number)
{
    const char *text = evhttp_find_header(fields, name);
    if (text && (error_failed(units_parse_count(text, max, number)) || *number < min))
        return error_new(ERR_USAGE, "%s must be a whole number from %" PRIu64 " to %" PRIu64, name,
                         min, max);
    return NULL;
}

static struct error *get_version(const struct evkeyvalq *fields, const char *name, char *ret)
{
    const char *text = evhttp_find_header(fields, name) ?: "";
    if (snprintf(ret, WIRE_VERSION_BYTES, "%s", text) >= WIRE_VERSION_BYTES)
        return error_new(ERR_USAGE, "%s is too long for a version", name);
    return NULL;
}

static struct error *get_range(const struct evkeyvalq *fields, int64_t *ret_ms)
{
    const char *text = evhttp_find_header(fields, "range") ?: "0-0", *dash = strchrnul(text, '-');
    AUTO(freep) char *first = xstrndup(text, (size_t)(dash - text));
    uint64_t from_ms, to_ms;
    if (!*dash || error_failed(units_parse_count(first, MAX_TIME_MS, &from_ms)) ||
        error_failed(units_parse_count(dash + 1, MAX_TIME_MS, &to_ms)))
        return error_new(ERR_USAGE, "range must be FROM-TO, in milliseconds since 1970");
    ret_ms[0] = (int64_t)from_ms;
    ret_ms[1] = (int64_t)to_ms;
    return NULL;
}

static struct error *parse_page(const struct serve_config *config, const struct evkeyvalq *fields,
                                struct route *route)
{
    const char *type = evhttp_find_header(fields, "type");
    route->kind = type ? kind_named(type) : config_first_kind(config);
    if (route->kind == KIND_COUNT)
        return error_new(ERR_USAGE, "type must be heap, cpu, mmap, faults or threads");

    uint64_t from_ms = 0, to_ms = 0, last_ns = 0;
    TRY(get_number(fields, "from", 0, MAX_TIME_MS, &from_ms));
    TRY(get_number(fields, "to", 1, MAX_TIME_MS, &to_ms));
    const char *last = evhttp_find_header(fields, "last");
    if (last && error_failed(units_parse_time(last, &last_ns)))
        return error_new(ERR_USAGE, "last must be a time, such as 15m or 7d");
    route->page.from_ns = (int64_t)(from_ms * NS_PER_MS);
    route->page.to_ns = to_ms ? (int64_t)((to_ms + 1) * NS_PER_MS - 1) : 0;
    route->page.last_ns = (int64_t)MIN(last_ns, INT64_MAX);
    TRY(get_range(fields, route->page.range_ms));
    TRY(get_version(fields, "version", route->page.version));
    return get_version(fields, "base", route->page.base);
}

struct error *route_parse(const struct serve_config *config, const char *path, const char *query,
                          struct route *ret)
{
    *ret = (struct route){0};
    TRY(parse_path(path, ret));
    if (ret->action != ROUTE_PAGE && ret->action != ROUTE_PROFILE)
        return NULL;

    AUTO(evhttp_clear_headers) struct evkeyvalq fields = {0};
    if (evhttp_parse_query_str(query ?: "", &fields) != 0)
        return error_new(ERR_USAGE, "the query is not NAME=VALUE&NAME=VALUE");
    if (ret->action == ROUTE_PAGE)
        return parse_page(config, &fields, ret);
    uint64_t debug = 0;
    TRY(get_number(&fields, "debug", 0, 2, &debug));
    ret->is_text = debug != 0;
    return get_number(&fields, "seconds", 1, ROUTE_MAX_SECONDS, &ret->seconds);
}

char *route_index(const struct serve_config *config)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    fputs("<!doctype html>\n<html lang=\"en\">\n<title>heapsnap: profiles</title>\n"
          "<link rel=\"icon\" href=\"data:,\">\n<h1>Profiles</h1>\n<dl>\n",
          out);
    for (const struct named_profile *at = profiles; at < profiles + ARRAY_SIZE(profiles); at++) {
        if (config_offers(config, at->kind))
            fprintf(out,
                    "<dt><a href=\"" GO_PREFIX "%s\">%s</a> (<a href=\"" GO_PREFIX
                    "%s?debug=1\">as text</a>)<dd>%s\n",
                    at->name, at->name, at->name, at->help);
    }
    fputs("</dl>\n<p>Add <code>?seconds=N</code> for the change over that time. See also the "
          "<a href=\"/\">live report</a> and the <a href=\"/metrics\">metrics</a>.\n",
          out);
    fclose(out);
    return text;
}
