// Chooses where in a process the gate goes.
#pragma once

#include "process/maps.h"

struct place_request {
    uint64_t low, high;   // the code that must be within reach of a 32-bit jump
    uint64_t bytes;       // a whole number of pages
    uint64_t heap_base;   // where the brk heap starts, even if it is still empty
    uint64_t stack_limit; // how far the main stack may grow
};

/** A free range that neither the heap nor the stack would grow into, or 0. */
uint64_t place_find(const struct maps *maps, const struct place_request *request);
