// The names that a JIT compiler gives its code in /tmp/perf-PID.map: lines of "START SIZE NAME".
#pragma once

#include "base/vec.h"
#include "process/process.h"

struct perfmap_query {
    uint64_t addr;
    char *name; // starts as NULL; the caller frees it
};

/** Names those of @queries, which are in order of address, that the map in @fd covers. Code is
 *  replaced as the process runs, so the last line wins. Takes over @fd, which may be -1. */
void perfmap_name(int fd, struct perfmap_query *queries, size_t count);

/** The path of @process's map under its root. The caller frees it. */
char *perfmap_path(const struct process *process);
