// A thread can have one tracer, so heapsnaps take turns. One that finds another in its way sends it
// TRACER_NUDGE and waits. A pause ends soon by itself, and a watch for the exit steps aside.
#pragma once

#include <signal.h>

#include "process/process.h"

#define TRACER_NUDGE SIGURG // ignored by default, in case the name has misled us

/** Becomes the tracer of @tid, which runs on. *@ret_seized is false if it has just exited.
 *  Fails with ERR_UNSTOPPABLE if another tool traces it, and with ERR_BUSY if another heapsnap
 *  still does at @deadline_ns. */
MUST_CHECK struct error *tracer_seize(const struct process *process, pid_t tid,
                                      uint64_t deadline_ns, bool *ret_seized);
