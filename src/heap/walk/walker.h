// What heapsnap needs to know of an allocator. Each has a folder here, and a row in walk.c.
#pragma once

#include "heap/heap.h"

struct heap_walker {
    const char *name; // as in heap/allocators.h

    /** Looks for the allocator in heap->image, by the shape of its tables. If they check out, fills
     *  @heap, which is empty, indexes it and sets is_walked. What cannot be read is neither owned
     *  nor metadata, so that it is searched for pointers, and is told to heap_leave_out(). */
    struct error *(*walk)(struct heap *heap);

    /** Looking costs little. Otherwise it is done only if a file names the allocator, or if glibc
     *  has no heap. */
    bool is_always_sought;
};

extern const struct heap_walker heap_walker_glibc, heap_walker_jemalloc, heap_walker_tcmalloc,
    heap_walker_mimalloc, heap_walker_musl;
