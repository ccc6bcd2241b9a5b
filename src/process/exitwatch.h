// Catches a process on its way out, while its memory is still there, however it ends.
//
// One thread is traced meanwhile, and the tracer passes its signals on. That is the main thread
// only while there is no other: if the main thread is traced, the kernel stops discarding the
// signals that the process ignores, and they may wake any thread with EINTR.
#pragma once

#include "process/pause.h"

struct exitwatch_work {
    pause_work *run;
    void *context;
    uint64_t max_pause_ns; // by which the exit may be held up
};

/** Writes a byte to @fd once the watch has begun, and then waits until the process exits, when it
 *  does @work, or until @fd is readable. Whoever sent SIGKILL wants the process gone, often for its
 *  memory, so that is not held up unless @holds_killed. Another heapsnap gets its turn meanwhile.
 *  The caller is as for pause_run_here(), and exits next. */
MUST_CHECK struct error *exitwatch_run(const struct process *process, int fd, bool holds_killed,
                                       const struct exitwatch_work *work);

// For follow.h.

/** Lets @tid go on from @stop, which is its signal with the event above it. */
void exitwatch_pass_on(pid_t tid, int stop, bool detach);

/** Does @work while @thread is stopped on its way out. */
MUST_CHECK struct error *exitwatch_do(const struct process *process, struct paused_thread *thread,
                                      bool lacks_threads, uint64_t deadline_ns,
                                      const struct exitwatch_work *work);
