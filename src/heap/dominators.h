// Books each block to the holder that it depends on, so that what a holder retains is what dropping
// it would free. What several hold is booked to a node of its own that names them.
#pragma once

#include "heap/holders.h"

/** Fills @ret with the blocks that the roots of @graph lead to. holders_sum() is still to do. */
void dominators_find(const struct graph *graph, struct holders *ret);
