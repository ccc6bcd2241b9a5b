// Spreads work over the cores that heapsnap may use.
#pragma once

#include <stddef.h>

size_t parallel_core_count(void);

/** Runs @work on up to @threads threads, this one included, and waits for all. They must share the
 *  job out as they go, because fewer may start. */
void parallel_run(size_t threads, void (*work)(void *context), void *context);
