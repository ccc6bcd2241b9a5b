// The parts of a running process's memory that are not its heap, by name, for `heapsnap census`.
#pragma once

#include "analysis/regions.h"
#include "explain/piles.h"
#include "process/process.h"

/** Starts as all zeros. */
struct accounts {
    struct piles piles;
    index_list order; // of those that are not empty, the largest first
};

/** @regions are those of its snapshot. */
void accounts_read(const struct process *process, const struct regions *regions,
                   struct accounts *ret);
void accounts_free(struct accounts *accounts);

struct table accounts_table(const struct accounts *accounts, size_t top);
