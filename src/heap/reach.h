// Which blocks a program can still reach, in valgrind's four classes.
#pragma once

#include "heap/graph_roots.h"

enum reach_class {
    REACH_LOST,            // nothing points to it; one block stands for a lost cycle
    REACH_INDIRECTLY_LOST, // only lost blocks do
    REACH_POSSIBLY_LOST,   // only a pointer to the inside of some block does, or a root is missing
    REACH_REACHABLE,
    REACH_CLASSES,
};

struct reach {
    uint8_t *classes;  // by block
    uint32_t *leaders; // by block: if it is indirectly lost, the lost block that leads to it
    struct heap_total totals[REACH_CLASSES];
    char *doubt; // why blocks that seem lost are not called so, or NULL
};

/** Adds the disguised pointers that it finds to the graph. */
void reach_find(struct graph_roots *roots, struct reach *ret);
void reach_free(struct reach *reach);

/** "lost", "indirectly-lost", "possibly-lost" or "reachable". */
const char *reach_class_label(enum reach_class class);
