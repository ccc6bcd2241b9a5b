#include "heap/block_list.h"

static uint64_t start_of(struct packed_block block)
{
    return block.word >> BLOCK_LIST_LENGTH_BITS;
}

static bool is_long(struct packed_block block)
{
    return (block.word & BLOCK_LIST_LONG) == BLOCK_LIST_LONG;
}

void block_list_free(struct block_list *list)
{
    free(list->items);
    free(list->long_ones.items);
    *list = (struct block_list){0};
}

void block_list_clear(struct block_list *list)
{
    list->count = list->long_ones.count = 0;
    list->lacks_high = false;
}

size_t block_list_begin_append(struct block_list *list, const struct block_list *more)
{
    VEC_RESERVE(list, more->count);
    VEC_APPEND(&list->long_ones, more->long_ones.items, more->long_ones.count);
    list->lacks_high |= more->lacks_high;
    return TAKE_LEAVING(list->count, list->count + more->count);
}

void block_list_end_append(struct block_list *list, const struct block_list *more, size_t index)
{
    if (more->count)
        memcpy(list->items + index, more->items, more->count * sizeof(*more->items));
}

struct range block_list_take_last(struct block_list *list, uint64_t end)
{
    if (!list->count)
        return (struct range){0};
    bool was_long = is_long(list->items[list->count - 1]);
    struct range last = was_long ? list->long_ones.items[list->long_ones.count - 1]
                                 : block_list_at(list, list->count - 1);
    if (last.end != end)
        return (struct range){0};
    list->count--;
    list->long_ones.count -= was_long;
    return last;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(start_of(*(const struct packed_block *)a),
                   start_of(*(const struct packed_block *)b));
}

void block_list_sort(struct block_list *list)
{
    range_list_sort(&list->long_ones);
    for (size_t i = 1; i < list->count; i++) {
        if (start_of(list->items[i]) < start_of(list->items[i - 1])) {
            VEC_SORT(list, compare_starts);
            return;
        }
    }
}

// From the end, so that it needs no second list.
void block_list_merge(struct block_list *list, const struct block_list *more)
{
    VEC_RESERVE(list, more->count);
    for (size_t own = list->count, added = more->count; added;) {
        struct packed_block *last = &list->items[own + added - 1];
        if (own && start_of(list->items[own - 1]) > start_of(more->items[added - 1]))
            *last = list->items[--own];
        else
            *last = more->items[--added];
    }
    list->count += more->count;
    list->lacks_high |= more->lacks_high;
    VEC_APPEND(&list->long_ones, more->long_ones.items, more->long_ones.count);
    range_list_sort(&list->long_ones);
}

void block_list_truncate(struct block_list *list, size_t count)
{
    size_t kept = 0;
    list->count = count;
    VEC_FOREACH (range, &list->long_ones) {
        size_t index = block_list_last_by(list, 0, count, range->start);
        if (count && start_of(list->items[index]) == range->start && is_long(list->items[index]) &&
            (!kept || list->long_ones.items[kept - 1].start != range->start))
            list->long_ones.items[kept++] = *range;
    }
    list->long_ones.count = kept;
}

uint64_t block_list_long_end(const struct block_list *list, uint64_t start)
{
    const struct range *ranges = list->long_ones.items;
    return ranges[SEARCH_FIRST(i, list->long_ones.count - 1, ranges[i].start >= start)].end;
}

size_t block_list_search(const struct block_list *list, uint64_t addr)
{
    if (!list->count)
        return 0;
    size_t index = block_list_last_by(list, 0, list->count, addr);
    return index + (block_list_at(list, index).end <= addr);
}

uint64_t block_list_overlap(const struct block_list *list, struct range range, uint64_t margin)
{
    uint64_t bytes = 0;
    for (size_t i = block_list_search(list, range.start);
         i < list->count && start_of(list->items[i]) - margin < range.end; i++) {
        struct range block = block_list_at(list, i);
        bytes += MIN(block.end, range.end) - MAX(block.start - margin, range.start);
    }
    return bytes;
}

void block_list_find_gaps(const struct block_list *list, struct range range, uint64_t least_bytes,
                          range_list *gaps)
{
    for (size_t i = block_list_search(list, range.start); range.start < range.end; i++) {
        struct range next =
            i < list->count ? block_list_at(list, i) : (struct range){range.end, range.end};
        uint64_t end = MIN(next.start, range.end);
        if (end > range.start && end - range.start >= least_bytes)
            range_list_add(gaps, range.start, end);
        range.start = next.end;
    }
}
