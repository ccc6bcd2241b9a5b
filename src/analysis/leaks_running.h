// Leaks in a process that is read while it runs.
#pragma once

#include "image/live.h"

/** Searches *@image, which is_running, and replaces it with a new one in which only the blocks that
 *  had no path to them may be called lost. */
MUST_CHECK struct error *leaks_read_again(const struct process *process,
                                          struct live_options options, struct image **image);
