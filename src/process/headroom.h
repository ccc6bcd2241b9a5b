// How much more a process can take before it meets a limit: the machine's, a cgroup's or its own.
#pragma once

#include "process/cgroup.h"
#include "process/process.h"

#define HEADROOM_UNLIMITED UINT64_MAX

struct headroom {
    int proc_fd;
    struct cgroups cgroups;
    bool dies_together; // the OOM killer takes the whole of one of them
};

/** @pid may be our own. */
void headroom_open(pid_t pid, struct headroom *ret);

/** The same, given a folder that stands for /proc. */
void headroom_open_at(const char *proc_path, pid_t pid, struct headroom *ret);

void headroom_close(struct headroom *room);

/** What is free now, or holds only clean cache that the kernel can drop. A cgroup that is hidden
 *  is left out. */
uint64_t headroom_free_bytes(const struct headroom *room);

struct headroom_limit {
    uint64_t bytes, used_bytes; // clean cache is not counted as used
    bool is_of_machine;
    size_t cgroup; // otherwise, its place among those of the process
};

/** The limit of the cgroup that is fullest, or the machine's memory if none has a lower one. */
struct headroom_limit headroom_find_limit(const struct headroom *room);
struct headroom_limit headroom_of_machine(void);

/** Whether heapsnap itself is under @limit, which is one of @room's. */
bool headroom_binds_us(const struct headroom *room, struct headroom_limit limit);

/** Whether it may have a limit that heapsnap's memory does not count against. */
bool headroom_has_own_limit(const struct headroom *room);

/** What may still be reserved under strict overcommit, or HEADROOM_UNLIMITED without it. */
uint64_t headroom_uncommitted_bytes(const struct headroom *room);

/** What the limits on a process's address space leave. */
struct headroom_space {
    uint64_t bytes;     // of private, writable memory
    const char *reason; // the limit that leaves the least
    uint64_t mappings;
};

MUST_CHECK struct error *headroom_find_space(const struct process *process,
                                             struct headroom_space *ret);

/** Whether its limits on processes and threads leave it @count more. */
bool headroom_has_tasks(const struct process *process, uint64_t count);

/** How far its main stack may grow; HEADROOM_UNLIMITED if that cannot be read either. */
uint64_t headroom_stack_limit(const struct process *process);
