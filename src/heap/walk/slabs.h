// What jemalloc, tcmalloc and mimalloc have in common: slabs, each divided into slots of one size.
// A large block is a slab with one slot. A walker lists the slabs and frees their free slots, and
// the rest become the heap's blocks.
#pragma once

#include "heap/heap.h"
#include "image/reader.h"

#define SLABS_REPORTED 5 // damaged ones, after which they are only counted

struct slab {
    uint64_t start, end; // of its pages
    uint64_t first;      // its first slot
    uint64_t slot_bytes;
    uint32_t count;
    uint32_t bits_at; // in `free_bits`
};

struct slabs {
    struct heap *heap;
    struct reader *reader;
    VEC(struct slab) list;
    VEC(uint64_t) free_bits;
    range_list in_hand; // see search_words_in_hand()
    size_t damaged_count;
    size_t sound_count; // for a walker that keeps no list
};

/** Puts heap->metadata in order. For @locks, see search_words_in_hand(). */
void slabs_init(struct slabs *slabs, struct heap *heap, const range_list *locks);
void slabs_free(struct slabs *slabs);

/** Adds one whose slots are all in use, until the next call. Returns NULL if they do not fit in it,
 *  or if it is not in the image. */
struct slab *slabs_add(struct slabs *slabs, struct slab slab);

/** A bit for each slot, set if that is free. */
static inline uint64_t *slabs_bits(const struct slabs *slabs, const struct slab *slab)
{
    return &slabs->free_bits.items[slab->bits_at];
}

/** Frees the slots of @slab that are linked from @head by their first words. Returns how many were
 *  in use, or -1 if a link leads to no slot of it. */
int64_t slabs_free_list(struct slabs *slabs, const struct slab *slab, uint64_t head);

/** Whether a thread that may be inside the allocator knows an address in @range. */
bool slabs_is_in_hand(const struct slabs *slabs, struct range range);

/** Tells the user that the slab which is described at @addr is left out. */
void slabs_report(struct slabs *slabs, const char *what, uint64_t addr);

/** Adds pages that are in no slab. */
void slabs_add_free_pages(struct slabs *slabs, struct range range);

/** Puts them in order, once all are there. Of those that overlap, the first stands. */
void slabs_index(struct slabs *slabs);

/** From then on: the slot that is in use and holds @addr, or an empty range. */
struct range slabs_find_used(const struct slabs *slabs, uint64_t addr);

/** Frees the slot that starts at @addr and adds it to @list, if it is in use. Returns its size. */
uint64_t slabs_set_aside(struct slabs *slabs, uint64_t addr, range_list *list);

/** Fills the heap, unless most slabs were reported: the layout is then not what it seemed. */
void slabs_finish(struct slabs *slabs);
