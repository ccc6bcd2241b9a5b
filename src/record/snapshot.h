// Profiles of a recording that is still going on. Naming and saving one can take seconds, in which
// the ring would overflow, so a thread of its own does that, for one snapshot at a time.
#pragma once

#include <pthread.h>

#include "record/capture.h"

/** Runs on that thread, and may change @profile. */
typedef struct error *snapshot_handler(void *context, struct profile *profile);

/** Start it as all zeros, and free it before the recorder. */
struct snapshot {
    struct capture capture;
    capture_may_download *may_download;
    bool is_busy; // from snapshot_begin() to snapshot_collect()

    pthread_t thread;
    bool has_thread;
    snapshot_handler *handler;
    void *context;
    struct profile *profile;
    struct error *failure;
};

/** Captures the running @recorder as it is now. It may not be busy. @handler may be NULL. */
void snapshot_begin(struct snapshot *snapshot, struct recorder *recorder, snapshot_handler *handler,
                    void *context);

/** Tells whether one has finished, and if so hands over its profile and its handler's error. */
bool snapshot_collect(struct snapshot *snapshot, bool wait, struct profile **ret,
                      struct error **ret_failure);

void snapshot_free(struct snapshot *snapshot);
