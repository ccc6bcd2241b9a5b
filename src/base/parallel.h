// Spreads work over the cores that heapsnap may use.
#pragma once

#include <stddef.h>

size_t parallel_core_count(void);

/** Runs @work on up to @threads threads, this one included, and waits for all. They must share the
 *  job out as they go, because fewer may start. */
void parallel_run(size_t threads, void (*work)(void *context), void *context);

/** Runs the two at once, or in this order if there is only one core. */
void parallel_run_both(void (*first)(void *context), void (*second)(void *context), void *context);
