// The languages whose collected heaps heapsnap does not trace, and what to do about each.
#pragma once

#include "image/modules.h"

struct runtime {
    const char *name, *advice;
    const char *files[4]; // how the name of one of its modules starts
};

extern const struct runtime runtime_go;

/** NULL if none is among @modules. */
const struct runtime *runtimes_detect(const struct modules *modules);
