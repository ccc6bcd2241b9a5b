// The signals that steer a recording. Once they are caught, SIGINT, SIGTERM, SIGQUIT and SIGHUP
// end the recording and not heapsnap, and SIGUSR1 asks for a profile. nohup is respected.
#pragma once

#include "base/error.h"

struct signals {
    int end_fd; // readable when the recording is to end
    int request_fd;
};

#define SIGNALS_NONE ((struct signals){-1, -1})

MUST_CHECK struct error *signals_catch(struct signals *signals);
void signals_close(struct signals *signals);

/** Whether SIGUSR1 has come since the last call. */
bool signals_take_request(const struct signals *signals);

/** Forgets those that ended the recording. */
void signals_discard(const struct signals *signals);

/** One more Ctrl+C gives up on debuginfod, but not on the profile. */
bool signals_allow_download(void);
