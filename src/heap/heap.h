// The blocks that are in use in an image, and the memory that its allocator keeps.
#pragma once

#include "image/image.h"

#define HEAP_NO_BLOCK UINT32_MAX
#define HEAP_MAX_BLOCKS (1U << 31)

struct heap_total {
    int64_t blocks, bytes;
};

/** Blocks that lie close together, with an index by address. */
struct heap_cluster {
    uint64_t start, end;
    size_t first_slot; // in `slots`
    unsigned shift;    // a slot covers 2^shift bytes
};

struct heap {
    struct image *image;
    range_list blocks;    // the usable bytes of each, in order
    range_list owned;     // in order: blocks, free memory and bookkeeping, none of which is a root
    range_list trimmable; // in order: the free pages that malloc_trim() would return
    struct heap_total in_use, free;
    size_t arena_count;
    bool is_partial;       // some of it could not be walked, or is another allocator's
    string_list omissions; // why, for the user
    bool is_walked;        // if not, the blocks are only those that the caller knew of
    const char *other;     // an allocator whose heap cannot be walked, or NULL

    VEC(struct heap_cluster) clusters;
    index_list slots; // for each, the first block that ends after its start
};

void heap_free(struct heap *heap);

/** Notes that part of the heap is missing from it. Takes over @what, which says which and why. */
void heap_leave_out(struct heap *heap, char *what);

/** Sorts the blocks and the owned ranges, adds the blocks up, and builds the index. */
void heap_index(struct heap *heap);

/** The block that holds @addr, or HEAP_NO_BLOCK. */
uint32_t heap_find(const struct heap *heap, uint64_t addr);

static inline uint64_t heap_block_bytes(const struct heap *heap, uint32_t block)
{
    return heap->blocks.items[block].end - heap->blocks.items[block].start;
}

static inline void heap_total_add(struct heap_total *total, uint64_t bytes)
{
    total->blocks++;
    total->bytes += (int64_t)bytes;
}
