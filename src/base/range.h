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

void range_list_sort(range_list *list);

/** Sorts, and joins the ranges that touch or overlap. */
void range_list_join(range_list *list);

/** Adds the parts of @range that are not in @excepted, which is in order. */
void range_list_add_except(range_list *list, struct range range, const range_list *excepted);

/** How much of @range is in @list, which is in order. */
uint64_t range_list_overlap(const range_list *list, struct range range);

/** In a VEC of anything with an `end`, in order: the index of the first that ends after @addr. */
#define RANGE_SEARCH(vec, addr) SEARCH_FIRST(at_, (vec)->count, (vec)->items[at_].end > (addr))
