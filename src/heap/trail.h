// The shortest ways along pointers: from a root to one block, or from a block round to itself.
#pragma once

#include "heap/graph.h"

/** One pointer. */
struct trail_step {
    uint32_t source; // a block, or HEAP_NO_BLOCK for `root`
    uint32_t root;
    uint64_t offset; // in that
    struct graph_edge edge;
};

typedef VEC(struct trail_step) trail;

/** Adds the steps from a root to @block, by the strongest pointers that lead there; or none. */
void trail_from_root(const struct graph *graph, uint32_t block, trail *steps);

/** Adds the steps of a ring through @block, if there is one close by. */
void trail_find_ring(const struct graph *graph, uint32_t block, trail *steps);

/** Adds up to @most of the pointers to @block, the strongest first. Returns how many there are. */
size_t trail_find_pointers(const struct graph *graph, uint32_t block, size_t most, trail *steps);
