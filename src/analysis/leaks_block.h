// All that is known of one block: what it is, what points to it, and how a root leads to it.
#pragma once

#include "analysis/leaks.h"
#include "heap/trail.h"

struct leaks_block {
    const struct leaks *leaks;
    uint64_t addr; // that was asked about
    uint32_t block;
    char *type, *text; // either may be NULL
    char *holder;      // NULL if it is lost
    trail pointers, path;
    size_t pointer_count;
};

/** Keeps up to @top pointers, or all for 0. Fails if no block that is in use has @addr. */
MUST_CHECK struct error *leaks_block_find(const struct leaks *leaks, uint64_t addr, size_t top,
                                          struct leaks_block *ret);
void leaks_block_free(struct leaks_block *block);

/** One pointer, in words. */
struct leaks_pointer {
    char *source;       // a root's name, or what its block is
    uint64_t addr;      // of the pointer; 0 if it is not known, or is in a register
    const char *member; // may be NULL
    const char *strength;
};

/** The caller frees its `source`. */
struct leaks_pointer leaks_block_pointer(const struct leaks *leaks, const struct trail_step *step);
