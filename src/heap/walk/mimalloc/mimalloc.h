// mimalloc. Its slabs are called pages, and are made of slices. Each has three lists of free slots:
// to allocate from, freed by its own thread, and freed by others. In version 2 the pages lie in
// aligned segments; in version 3 they lie in arenas, and a map leads to them.
#pragma once

#include "heap/walk/slabs.h"

#define MIMALLOC_SLICE_BYTES (64 * KIB)

/** What both versions tell of a page. */
struct mimalloc_page {
    struct range record, slices;
    uint64_t first, slot_bytes;
    uint32_t capacity; // the slots that have been put on a list so far
    uint32_t used;     // with those that other threads have freed
    uint64_t free, local_free, remote_free;
    bool has_aligned;
};

/** Adds it, or reports it and returns false. */
bool mimalloc_add_page(struct slabs *slabs, const struct mimalloc_page *page);

/** Each tells whether the heap is of its version, and if so adds and indexes the slabs. */
bool mimalloc_read_segments(struct slabs *slabs);
bool mimalloc_read_arenas(struct slabs *slabs);
