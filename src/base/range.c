#include "base/range.h"

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct range *)a)->start, ((const struct range *)b)->start);
}

void range_list_sort(range_list *list)
{
    for (size_t i = 1; i < list->count; i++) {
        if (list->items[i].start < list->items[i - 1].start) {
            VEC_SORT(list, compare_ranges);
            return;
        }
    }
}

void range_list_join(range_list *list)
{
    range_list_sort(list);
    size_t kept = 0;
    VEC_FOREACH (range, list) {
        if (kept && range->start <= list->items[kept - 1].end)
            list->items[kept - 1].end = MAX(list->items[kept - 1].end, range->end);
        else if (range->start < range->end)
            list->items[kept++] = *range;
    }
    list->count = kept;
}

void range_list_add_except(range_list *list, struct range range, const range_list *excepted)
{
    for (size_t i = RANGE_SEARCH(excepted, range.start);
         i < excepted->count && excepted->items[i].start < range.end; i++) {
        range_list_add(list, range.start, excepted->items[i].start);
        range.start = excepted->items[i].end;
    }
    range_list_add(list, range.start, range.end);
}

uint64_t range_list_overlap(const range_list *list, struct range range)
{
    uint64_t bytes = 0;
    for (size_t i = RANGE_SEARCH(list, range.start);
         i < list->count && list->items[i].start < range.end; i++)
        bytes += MIN(list->items[i].end, range.end) - MAX(list->items[i].start, range.start);
    return bytes;
}
