// The ways in which this kernel's return probes can kill a process, found by trying.
#pragma once

#include "process/process.h"

struct uretprobe_bugs {
    bool trips_seccomp;      // they make a system call that a filter may forbid
    bool trips_shadow_stack; // they forge a return address without telling the shadow stack
};

struct uretprobe_bugs uretprobe_bugs_find(void);

/** Fails with ERR_UNSAFE if one of @uretprobe_bugs applies to a process with @status. */
MUST_CHECK struct error *uretprobe_bugs_check(struct uretprobe_bugs uretprobe_bugs,
                                              const struct process_status *status);

/** The same for this kernel's, and any thread of @process. */
MUST_CHECK struct error *uretprobe_bugs_check_process(const struct process *process);

/** Whether a return probe on heapsnap's own code is safe. */
bool uretprobe_bugs_spare_us(void);
