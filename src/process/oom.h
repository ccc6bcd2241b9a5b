// Tells whether a process that has ended was ended by the OOM killer. The kernel says only that it
// has killed some process in a cgroup, or on the machine, so that must have been just before.
#pragma once

#include "process/cgroup.h"
#include "process/process.h"

struct oom_watch {
    struct cgroups cgroups;
    uint64_t kills, machine_kills;
    uint64_t polled_ns, killed_ns;
};

void oom_watch_open(const struct process *process, struct oom_watch *ret);
void oom_watch_close(struct oom_watch *watch);

/** While the process lives. It reads the counts once a second at most. */
void oom_watch_poll(struct oom_watch *watch);

/** Once it has ended. */
bool oom_watch_saw_kill(struct oom_watch *watch);
