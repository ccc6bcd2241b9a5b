// Adds the pointers that lie outside the heap to a graph, under the names of variables and threads.
#pragma once

#include "heap/graph.h"
#include "heap/roots.h"

/** Start it as {graph}. */
struct graph_roots {
    struct graph *graph;
    root_list regions;

    // The name that was used last, and the memory that it stands for.
    char *name;
    struct range named;
    bool is_region;
};

/** Finds the regions, and adds their pointers and those in registers and in the kernel. */
void graph_roots_add(struct graph_roots *roots);
void graph_roots_free(struct graph_roots *roots);

/** Adds @edge, which is at @addr in @region. */
void graph_roots_add_edge(struct graph_roots *roots, const struct root *region, uint64_t addr,
                          struct graph_edge edge);
