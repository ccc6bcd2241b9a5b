// Gives blocks their types, and edges their members, by following pointers from the variables and
// from the objects that have vtables.
#pragma once

#include "heap/graph_roots.h"
#include "heap/types/declared.h"

/** The roots have been added to the graph. */
void typing_run(struct graph_roots *roots);

/** For callers that need the types of the blocks, but no graph. */
void typing_name_blocks(const struct heap *heap, struct kinds *kinds);
