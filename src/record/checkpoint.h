// Profiles of a recording that is still going on. Naming and saving one can take seconds, in which
// the ring would overflow, so a thread of its own does that, for one profile at a time.
#pragma once

#include <pthread.h>

#include "record/capture.h"

/** Runs on that thread, and may change @profile. */
typedef struct error *checkpoint_handler(void *context, struct profile *profile);

/** Start it as all zeros, and free it before the session. */
struct checkpoint {
    struct capture capture;
    capture_may_download *may_download;
    bool is_busy; // from checkpoint_begin() to checkpoint_collect()

    pthread_t thread;
    bool has_thread;
    checkpoint_handler *handler;
    void *context;
    struct profile *profile;
    struct error *failure;
};

/** Captures the running @session as it is now. It may not be busy. @handler may be NULL. */
void checkpoint_begin(struct checkpoint *checkpoint, struct session *session,
                      checkpoint_handler *handler, void *context);

/** Tells whether one has finished, and if so hands over its profile and its handler's error. */
bool checkpoint_collect(struct checkpoint *checkpoint, bool wait, struct profile **ret,
                        struct error **ret_failure);

void checkpoint_free(struct checkpoint *checkpoint);
