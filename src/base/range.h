// Ranges of addresses.
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct range {
    uint64_t start, end;
};

typedef VEC(struct range) range_list;

/** Adds a range at the end of @list, joined to the last if they touch. An empty one is ignored. */
static inline void range_list_add(range_list *list, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    if (list->count && list->items[list->count - 1].end == start)
        list->items[list->count - 1].end = end;
    else
        VEC_PUSH(list, {start, end});
}

/** In a VEC of anything with an `end`, in order: the index of the first that ends after @addr. */
#define RANGE_SEARCH(vec, addr)                      \
    ({                                               \
        size_t low_ = 0, high_ = (vec)->count;       \
        while (low_ < high_) {                       \
            size_t middle_ = (low_ + high_) / 2;     \
            if ((vec)->items[middle_].end <= (addr)) \
                low_ = middle_ + 1;                  \
            else                                     \
                high_ = middle_;                     \
        }                                            \
        low_;                                        \
    })
