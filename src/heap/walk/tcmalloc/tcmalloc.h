// The tcmalloc of gperftools. A map of two levels has a span for each run of pages. A span is free,
// a large block, or a slab with a list of its free slots. Other free slots wait in each size
// class's central list, and in the threads' caches.
#pragma once

#include "heap/walk/search.h"
#include "heap/walk/slabs.h"

#define TCMALLOC_MAX_CLASSES 128
#define TCMALLOC_CENTRAL_BYTES 1216ULL
#define TCMALLOC_REACH (8 * MIB)

/** Its variables. */
struct tcmalloc {
    struct variables variables;
    uint32_t sizes[TCMALLOC_MAX_CLASSES]; // by class, from 1
    size_t class_count;
    unsigned page_shift;
    uint64_t central_addr; // of the list of class 0
};

struct tcmalloc_span {
    uint64_t first_page, page_count, next, previous, free_list;
    uint16_t used_count;
    uint8_t class;
    uint8_t flags; // the low two bits are 0 unless it is free
};

struct tcmalloc_central {
    uint64_t lock, class;
    struct tcmalloc_span full, partial; // the heads of two rings
    uint64_t span_count, free_count;
    struct {
        uint64_t head, tail;
    } batches[64];
    uint32_t batch_count;
};

/** Whether the variable at @addr may be one of its own. */
static inline bool tcmalloc_is_near(const struct tcmalloc *tcmalloc, uint64_t addr)
{
    return addr - tcmalloc->central_addr + TCMALLOC_REACH < 2 * TCMALLOC_REACH;
}

/** Frees what is in the central lists and the threads' caches. */
void tcmalloc_empty_caches(struct slabs *slabs, struct tcmalloc *tcmalloc);
