// The parts of jemalloc 5's bookkeeping that point at blocks, and so would hide a leak.
#pragma once

#include "image/image.h"

/** Adds its metadata, which has the address of each slab and of each large block. */
void jemalloc_find_base(struct image *image, range_list *found);

/** Adds the stacks of its threads' caches, which keep the addresses that they have handed out. */
void jemalloc_find_caches(struct image *image, range_list *found);
