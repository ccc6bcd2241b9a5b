// Holds the memory of a process still, as it was at one instant, for as long as heapsnap reads it.
//
// A guard does the holding: a process of ours that outlives heapsnap just long enough to let go.
#pragma once

#include "process/capture.h"

enum snapshot_method {
    SNAPSHOT_TWIN,   // a short pause, and then a copy-on-write twin
    SNAPSHOT_FREEZE, // the process stays paused
    SNAPSHOT_STACKS, // a short pause, in which only the stacks are copied
};

struct snapshot_request {
    enum snapshot_method method;
    uint64_t stub_addr;         // for a twin, as for inject_run()
    const struct maps *details; // for a twin: the process's mappings, just read
    bool dont_dump_too;
};

struct snapshot_outcome;

struct snapshot {
    enum snapshot_method method;
    struct capture capture;
    int copies_fd;
    struct process *twin;      // or NULL
    uint64_t longest_pause_ns; // final once it is released

    pid_t guard_pid;
    int guard_fd;
    struct snapshot_outcome *outcome;
};

/** No other thread of ours may be running. Fails with ERR_UNSAFE if the method is not safe. */
MUST_CHECK struct error *snapshot_take(const struct process *process,
                                       const struct snapshot_request *request,
                                       struct snapshot **ret);

/** Fails if the guard has had to let go, so that what was read until now may be wrong. */
MUST_CHECK struct error *snapshot_check(const struct snapshot *snapshot);

/** Lets go, and waits until the process is rid of the twin or running again. */
void snapshot_release(struct snapshot *snapshot);

void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_free)
