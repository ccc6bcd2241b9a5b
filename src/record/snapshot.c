#include "record/snapshot.h"

#include <signal.h>

static void *work(void *context)
{
    struct snapshot *snapshot = context;
    snapshot->profile = capture_name(&snapshot->capture, snapshot->may_download);
    if (snapshot->handler)
        snapshot->failure = snapshot->handler(snapshot->context, snapshot->profile);
    return NULL;
}

void snapshot_begin(struct snapshot *snapshot, struct recorder *recorder, snapshot_handler *handler,
                    void *context)
{
    recorder_catch_up(recorder);
    capture_take(&snapshot->capture, recorder);
    snapshot->handler = handler;
    snapshot->context = context;
    snapshot->is_busy = true;

    // Signals are for the thread that records.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    snapshot->has_thread = pthread_create(&snapshot->thread, NULL, work, snapshot) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!snapshot->has_thread)
        work(snapshot);
}

bool snapshot_collect(struct snapshot *snapshot, bool wait, struct profile **ret,
                      struct error **ret_failure)
{
    if (!snapshot->is_busy || (snapshot->has_thread &&
                               (wait ? pthread_join : pthread_tryjoin_np)(snapshot->thread, NULL)))
        return false;
    snapshot->is_busy = false;
    *ret = TAKE(snapshot->profile);
    *ret_failure = TAKE(snapshot->failure);
    return true;
}

void snapshot_free(struct snapshot *snapshot)
{
    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(error_freep) struct error *failure = NULL;
    snapshot_collect(snapshot, true, &profile, &failure);
    capture_free(&snapshot->capture);
}
