// Memory that a process keeps by way of its descriptors, and that is in none of its mappings.
#pragma once

#include "explain/piles.h"
#include "process/process.h"

struct descriptors {
    struct piles piles;
    int64_t tmpfs_bytes, buffer_bytes; // of those, which the cgroup counts under other names
};

/** @ret starts as all zeros. What cannot be read is left out. */
void descriptors_read(const struct process *process, struct descriptors *ret);
