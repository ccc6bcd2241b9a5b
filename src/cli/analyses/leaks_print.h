// The answer of `heapsnap leaks`, in each format.
#pragma once

#include "analysis/leaks.h"
#include "analysis/regions.h"
#include "cli/output.h"

/** Shows @top groups and holders (0 for all). @regions is read only if no lost block was found. */
MUST_CHECK struct error *leaks_print(struct outfile *file, enum output_format format,
                                     const struct leaks *leaks, const struct regions *regions,
                                     size_t top);
