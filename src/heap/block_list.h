// Ranges of addresses at eight bytes each, for the millions of blocks in a heap. The few long ones
// have their ends in a second list.
#pragma once

#include <stdbool.h>

#include "base/range.h"

#define BLOCK_LIST_LENGTH_BITS 16
#define BLOCK_LIST_LONG ((1U << BLOCK_LIST_LENGTH_BITS) - 1)
#define BLOCK_LIST_ADDRESS_LIMIT (1ULL << (64 - BLOCK_LIST_LENGTH_BITS))

/** The start, and below that the length or BLOCK_LIST_LONG. */
struct packed_block {
    uint64_t word;
};

/** All zeros is an empty one. It must be in order for anything but adding, and taking the last. */
struct block_list {
    struct packed_block *items;
    size_t count, capacity;
    range_list long_ones;
    bool lacks_high; // some were not added, since they reach past BLOCK_LIST_ADDRESS_LIMIT
};

void block_list_free(struct block_list *list);

/** An empty @block is ignored. */
static inline void block_list_add(struct block_list *list, struct range block)
{
    uint64_t length = MIN(block.end - block.start, BLOCK_LIST_LONG);
    if (__builtin_expect(block.start >= block.end || block.end > BLOCK_LIST_ADDRESS_LIMIT, 0)) {
        list->lacks_high |= block.start < block.end;
        return;
    }
    if (length == BLOCK_LIST_LONG)
        VEC_PUSH(&list->long_ones, block);
    VEC_PUSH(list, {block.start << BLOCK_LIST_LENGTH_BITS | length});
}

/** Empties it, and keeps its memory. */
void block_list_clear(struct block_list *list);

/** Appending has two steps. The first returns the @index for the second, which takes the time, and
 *  which threads may take at once. */
size_t block_list_begin_append(struct block_list *list, const struct block_list *more);
void block_list_end_append(struct block_list *list, const struct block_list *more, size_t index);

/** Takes off the last block if it ends at @end, and returns it; else an empty range. */
struct range block_list_take_last(struct block_list *list, uint64_t end);

/** Blocks of one start keep their order. */
void block_list_sort(struct block_list *list);

/** Adds @more to @list. Both are in order, and so is the result. */
void block_list_merge(struct block_list *list, const struct block_list *more);

/** After the caller has moved the items that stay to the front. */
void block_list_truncate(struct block_list *list, size_t count);

__attribute__((pure)) uint64_t block_list_long_end(const struct block_list *list, uint64_t start);

static inline struct range block_list_at(const struct block_list *list, size_t index)
{
    uint64_t word = list->items[index].word;
    uint64_t start = word >> BLOCK_LIST_LENGTH_BITS, length = word & BLOCK_LIST_LONG;
    return (struct range){start, __builtin_expect(length == BLOCK_LIST_LONG, 0)
                                     ? block_list_long_end(list, start)
                                     : start + length};
}

/** The last of the @count blocks from @first on that starts by @addr, or else @first. */
static inline size_t block_list_last_by(const struct block_list *list, size_t first, size_t count,
                                        uint64_t addr)
{
    const struct packed_block *block = list->items + first;
    for (; count > 1; count -= count / 2) // without a branch
        block += count / 2 & -(size_t)(block[count / 2].word >> BLOCK_LIST_LENGTH_BITS <= addr);
    return (size_t)(block - list->items);
}

/** The index of the first that ends after @addr. */
size_t block_list_search(const struct block_list *list, uint64_t addr);

/** How much of @range is in @list, if each block starts @margin earlier. */
uint64_t block_list_overlap(const struct block_list *list, struct range range, uint64_t margin);

/** Adds the parts of @range that are in no block to @gaps, but for those under @least_bytes. */
void block_list_find_gaps(const struct block_list *list, struct range range, uint64_t least_bytes,
                          range_list *gaps);
