// The answer of `heapsnap threads`, in each format.
#pragma once

#include "analysis/threads/threads.h"
#include "cli/output.h"

/** "1 thread", or "2 goroutines". */
struct units_text threads_count_text(const struct threads *threads, size_t count);

MUST_CHECK struct error *threads_print(struct outfile *file, enum output_format format,
                                       const struct image *image, const struct threads *threads);
