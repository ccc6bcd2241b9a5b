// The ways in which this kernel's return probes can kill a process, found by trying.
#pragma once

#include "process/process.h"

struct hazards {
    bool trips_seccomp;      // they make a system call that a filter may forbid
    bool trips_shadow_stack; // they forge a return address without telling the shadow stack
};

struct hazards hazards_find(void);

/** Fails with ERR_UNSAFE if one of @hazards applies to a process with @status. */
MUST_CHECK struct error *hazards_check(struct hazards hazards, const struct process_status *status);

/** The same for this kernel's, and any thread of @process. */
MUST_CHECK struct error *hazards_check_process(const struct process *process);

/** Whether a return probe on heapsnap's own code is safe. */
bool hazards_spare_us(void);
