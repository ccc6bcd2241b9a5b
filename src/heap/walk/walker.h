// What heapsnap needs to know of an allocator. Each has a folder here, and a row in walk.c.
#pragma once

#include "heap/heap.h"

struct heap_walker {
    const char *name; // as in heap/allocators.h

    /** Looks for the allocator in heap->image. If it is there, adds its blocks and the memory that
     *  it owns, and sets is_walked. What cannot be read is told to heap_leave_out(). */
    struct error *(*walk)(struct heap *heap);
};

extern const struct heap_walker heap_walker_glibc;
