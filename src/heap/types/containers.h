// Follows one container to its blocks: counts its elements, claims them, and drops the pointers
// that are left in its unused places.
#pragma once

#include "heap/types/claims.h"

struct container {
    const struct field *field;
    uint64_t addr;
    uint32_t home;                   // the block that it lies in, or HEAP_NO_BLOCK
    struct graph_edge *head, *table; // its edges at parts.head and parts.more[0]; may be NULL
    bool is_sure;
};

/** Fails, and changes nothing, if it does not look as its type says, as with an allocator that
 *  carves up blocks of its own. */
bool containers_follow(struct claims *claims, const struct container *container);
