// The recording of one process, from attaching to its summary.
#pragma once

#include "cli/recording/record_options.h"

/** As a member of a family, it sends its results to settings->member_fd and prints nothing. */
MUST_CHECK struct error *record_process(const struct process *process,
                                        const struct record_settings *settings, int *ret_status);

/** @status, unless that is EXIT_OK and the recording did not end well. */
int record_status(const struct recorder *recorder, int status);
