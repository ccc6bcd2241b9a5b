// How much more memory a process can take before the machine, or one of its cgroups, runs out.
#pragma once

#include "base/vec.h"
#include "process/process.h"

struct room_cgroup {
    int dir_fd;
    bool version_1;
};

struct room {
    int proc_fd;
    VEC(struct room_cgroup) cgroups; // its own, and those above it
    bool dies_together;              // the OOM killer takes the whole of one of them
};

/** @pid may be our own. Cgroups that are not mounted here are left out. */
void room_open(pid_t pid, struct room *ret);

/** The same, given a folder that stands for /proc. */
void room_open_at(const char *proc_path, pid_t pid, struct room *ret);

void room_close(struct room *room);

/** What is free now, or holds only cache that the kernel can drop. */
uint64_t room_free_bytes(const struct room *room);

/** What may still be reserved under strict overcommit, or UINT64_MAX without it. */
uint64_t room_uncommitted_bytes(const struct room *room);

/** room_free_bytes() of heapsnap itself. */
uint64_t room_own_bytes(void);
