// What a request's path and query ask for.
#pragma once

#include "serve/wire.h"

#define ROUTE_MAX_SECONDS 300

enum route_action {
    ROUTE_PAGE,
    ROUTE_INDEX,
    ROUTE_PROFILE,
    ROUTE_METRICS,
    ROUTE_HEALTH,
};

struct route {
    enum route_action action;
    unsigned kind;
    uint64_t seconds; // 0 for a profile, else the change over that time
    bool shows_allocs, is_text;
    struct page_query page;
};

/** @query may be NULL. Fails with ERR_USAGE for a bad query, and ERR_UNSUPPORTED for a path that
 *  leads nowhere. */
MUST_CHECK struct error *route_parse(const struct serve_config *config, const char *path,
                                     const char *query, struct route *ret);

/** The page at /debug/pprof/, which the caller frees. */
char *route_index(const struct serve_config *config);
