// Which blocks a program can still reach, in valgrind's four classes.
#pragma once

#include "heap/holders.h"

enum reach_class {
    REACH_LOST,            // nothing points to it; one block stands for a lost cycle
    REACH_INDIRECTLY_LOST, // only lost blocks do
    REACH_POSSIBLY_LOST,   // only a pointer to the inside of some block does, or a root is missing
    REACH_REACHABLE,
    REACH_CLASSES,
};

struct reach {
    uint8_t *classes; // by block
    uint32_t
        *owners; // by block: its holder or, if indirectly lost, the lost block that leads to it
    struct heap_total totals[REACH_CLASSES];
    struct holders holders; // of what is reachable or possibly lost
    uint32_t unheld_root;   // the holder of the blocks that seem lost and are not called so, or 0
    char *doubt;            // why blocks that seem lost are not called so, or NULL
};

void reach_find(const struct heap *heap, struct kinds *kinds, struct reach *ret);
void reach_free(struct reach *reach);

/** "lost", "indirectly-lost", "possibly-lost" or "reachable". */
const char *reach_class_label(enum reach_class class);
