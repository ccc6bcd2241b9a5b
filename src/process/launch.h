// Starts a command, and stops it once its libraries are loaded and before any of its own code runs.
#pragma once

#include "process/process.h"

/** Leaves it as SIGSTOP would; SIGCONT, or our own end, lets it go. It gets the signals' usual
 *  dispositions and @file_limit. If the program cannot be run, fails with the errnum of exec. */
MUST_CHECK struct error *launch_stopped(char *const *argv, uint64_t file_limit,
                                        struct process **ret);

/** For a process that follow.h has left stopped: if it has only just started its program, brings it
 *  to the same point. */
MUST_CHECK struct error *launch_load(const struct process *process);
