// The holders of one snapshot, copied so that they outlive it. Bytes are those that are resident.
#pragma once

#include "analysis/leaks.h"

/** A step on the way from a root to some blocks, as in heap/holders.h. */
struct held_step {
    uint32_t parent; // comes earlier; the first is the parent of the roots
    uint32_t ally;   // of a root: an earlier one that holds the rest of the same list or tree, or 0
    char *name;      // NULL if it retains too little to matter
    uint64_t path;   // a hash of the names that lead here, which is the same in the next look
    int64_t own_blocks, own_bytes, retained_bytes;
};

typedef VEC(struct held_step) held_steps; // numbered as leaks_holder_of() does

/** Returns the bytes of all that is held. */
int64_t held_copy(const struct leaks *leaks, held_steps *steps);
void held_free(held_steps *steps);

int64_t held_resident_bytes(const struct heap *heap, uint32_t block);
