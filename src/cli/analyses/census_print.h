// The answer of `heapsnap census`, in each format.
#pragma once

#include "analysis/census.h"
#include "cli/output.h"
#include "explain/accounts.h"

struct census_answer {
    const struct census *census;
    const struct image *base;
    struct accounts accounts; // empty for a core
    size_t top;
    char *verdict;
};

MUST_CHECK struct error *census_print(struct outfile *file, enum output_format format,
                                      const struct census_answer *answer);
