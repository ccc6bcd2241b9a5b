// jemalloc 5.1 and later. Its metadata lies in the blocks of its "base". A tree by address has an
// extent for each slab, large block and run of free pages. Each thread caches free blocks.
#pragma once

#include "heap/walk/slabs.h"

/** Adds its metadata, which has the address of each slab and of each large block. */
void jemalloc_find_base(struct image *image, range_list *found);

/** Frees what is in the caches, and makes metadata of the caches themselves. @tables is the base
 *  without the tree. From 5.3 a cache's bins keep the low bits of their bounds. */
void jemalloc_empty_caches(struct slabs *slabs, const range_list *tables, bool has_low_bits);
