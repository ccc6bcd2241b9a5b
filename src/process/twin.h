// A copy-on-write clone of a paused process, which keeps its memory as it was and never runs any of
// its code. If its tracer dies it exits, with status 0.
#pragma once

#include "process/inject.h"
#include "process/room.h"

/** Starts as all zeros. */
struct twin {
    struct inject_child child;
    struct process *process; // set by twin_settle()
    const inject_slots *slots;
    size_t setup_calls;
};

/** Fails with ERR_UNSAFE if a twin could run @process out of memory or of processes, or hang it.
 *  @details are its mappings. The twin must be given up when less than *@ret_reserve_bytes is free.
 */
MUST_CHECK struct error *twin_check(const struct process *process, const struct maps *details,
                                    const struct room *room, uint64_t *ret_reserve_bytes);

/** The caller becomes the twin's tracer, and calls twin_end() even after a failure. */
MUST_CHECK struct error *twin_make(struct pause *pause, const inject_slots *slots,
                                   struct twin *twin);

/** After the pause: has it close its descriptors, and makes it the OOM killer's first choice. */
MUST_CHECK struct error *twin_settle(struct twin *twin);

bool twin_has_died(const struct twin *twin);

/** Lets it exit, and has @parent reap it in one more short pause, along with any that an earlier
 *  heapsnap left. */
void twin_end(struct twin *twin, const struct process *parent, struct pause_limit *limit);
