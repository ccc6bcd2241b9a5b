// How much more a process can take before it meets a limit: the machine's, a cgroup's or its own.
#pragma once

#include "process/cgroup.h"
#include "process/process.h"

#define ROOM_UNLIMITED UINT64_MAX

struct room {
    int proc_fd;
    struct cgroups cgroups;
    bool dies_together; // the OOM killer takes the whole of one of them
};

/** @pid may be our own. */
void room_open(pid_t pid, struct room *ret);

/** The same, given a folder that stands for /proc. */
void room_open_at(const char *proc_path, pid_t pid, struct room *ret);

void room_close(struct room *room);

/** What is free now, or holds only clean cache that the kernel can drop. A cgroup that is hidden
 *  is left out. */
uint64_t room_free_bytes(const struct room *room);

/** What may still be reserved under strict overcommit, or ROOM_UNLIMITED without it. */
uint64_t room_uncommitted_bytes(const struct room *room);

/** What the limits on a process's address space leave. */
struct room_space {
    uint64_t bytes;     // of private, writable memory
    const char *reason; // the limit that leaves the least
    uint64_t mappings;
};

MUST_CHECK struct error *room_find_space(const struct process *process, struct room_space *ret);

/** Whether its limits on processes and threads leave it @count more. */
bool room_has_tasks(const struct process *process, uint64_t count);
