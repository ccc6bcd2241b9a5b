#include "record/engine/gate/place.h"
#include "base/page.h"

#include <string.h>

#define REACH (2 * GIB - 256 * MIB) // the rest is for data that displaced instructions refer to
#define LOWEST_ADDR MIB
#define STACK_MARGIN (64 * MIB)
#define HEAP_ROOM (1024 * GIB)

// The highest address in the gap up to which the gate may reach.
static uint64_t gap_ceiling(const struct mapping *above, const struct place_request *request)
{
    if (strcmp(above->path, "[stack]") != 0)
        return above->start;
    uint64_t room = MIN(request->stack_limit, above->end / 2) + STACK_MARGIN;
    return MIN(above->start, ALIGN_DOWN(above->end - MIN(room, above->end), page_bytes()));
}

uint64_t place_find(const struct maps *maps, const struct place_request *request)
{
    uint64_t lowest = MAX(request->high, REACH + LOWEST_ADDR) - REACH;
    uint64_t highest = request->low + REACH, best = 0, best_distance = UINT64_MAX;

    uint64_t gap_start = 0;
    bool after_heap = false;
    VEC_FOREACH (above, &maps->list) {
        // brk grows into the first gap that ends above its base.
        uint64_t start = MAX(gap_start, lowest), end = MIN(gap_ceiling(above, request), highest);
        if (!after_heap && above->start > request->heap_base && above->start > gap_start) {
            after_heap = true;
            start = MAX(start, MAX(gap_start, request->heap_base) + HEAP_ROOM);
        }
        gap_start = above->end;

        start = ALIGN_UP(start, page_bytes());
        end = ALIGN_DOWN(end, page_bytes());
        if (start >= end || end - start < request->bytes)
            continue;
        uint64_t addr = end <= request->low ? end - request->bytes : start;
        uint64_t distance = MAX(addr, request->low) - MIN(addr, request->low);
        if (strcmp(above->path, "[stack]") == 0)
            distance = 0; // the kernel hands out nothing here, so the place can be used again
        if (distance < best_distance) {
            best = addr;
            best_distance = distance;
        }
    }
    return best;
}
