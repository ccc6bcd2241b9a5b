// Runs a BPF program on a software event of every thread of a process, present and future. The
// kernel ends that when the descriptors are closed, and so when heapsnap dies.
#pragma once

#include "process/process.h"
#include "record/engine/uprobe.h"

struct perfevent_request {
    const struct process *process;
    uint64_t event;  // PERF_COUNT_SW_...
    uint64_t period; // in its unit
    int program_fd;
};

/** Adds the descriptors to @links, and to @warnings what may be missed. */
MUST_CHECK struct error *perfevent_attach(const struct perfevent_request *request,
                                          uprobe_links *links, string_list *warnings);
