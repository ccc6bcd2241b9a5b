// Follows a command that heapsnap has started, so that nothing it does goes unseen: it is caught
// on its way out, and each process or program that it starts is stopped before it runs.
//
// Unlike exitwatch.h, this traces every thread, and a parent can see that its child has stopped.
#pragma once

#include "process/exitwatch.h"

/** As exitwatch_run(). A new process is left as SIGSTOP would leave it, and its pid_t is written to
 *  @birth_fd, whose reader has to let it go on. So is this one if it starts another program, but
 *  then nothing is written, and this fails with ERR_GONE. */
MUST_CHECK struct error *follow_run(const struct process *process, int fd, int birth_fd,
                                    const struct exitwatch_work *work);
