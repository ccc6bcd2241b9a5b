// Turns an agent's profile into what a route asks for: another default type, text, or the change
// since an earlier one. Requests that shared a profile share the result, or a crowd of them would
// hold up the HTTP server for seconds.
#pragma once

#include <sys/types.h>

#include "serve/http/route.h"

/** Start it as all zeros. It lasts as long as its process. */
struct converter {
    struct conversion {
        ino_t source; // 0 if there is none
        int blob;
    } last[2][2]; // by shows_allocs and is_text
};

/** @before is -1 unless the route has seconds. Fails with ERR_GONE if it is of another recording
 *  than @blob. */
MUST_CHECK struct error *convert_for_route(struct converter *converter, const struct route *route,
                                           int before, int blob, int *ret_blob);
