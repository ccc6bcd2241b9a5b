// Holds the memory of a process still, as it was at one instant, for as long as heapsnap reads it.
//
// A guard does the holding: a process of ours that outlives heapsnap just long enough to let go.
#pragma once

#include "process/inject.h"
#include "process/instant.h"

enum hold_method {
    HOLD_TWIN,    // a short pause, and then a copy-on-write twin
    HOLD_FREEZE,  // the process stays paused
    HOLD_AT_EXIT, // the process runs on, and is paused when it is about to exit
    HOLD_STACKS,  // a short pause, in which only the stacks are copied
};

struct hold_request {
    enum hold_method method;
    uint64_t max_pause_ns;
    bool holds_killed;          // with HOLD_AT_EXIT: also a process that SIGKILL has ended
    int birth_fd;               // with HOLD_AT_EXIT: unless 0, it is followed, as in follow.h
    const struct hold *watch;   // may be NULL; if that catches the exit first, this fails
    const inject_slots *slots;  // for a twin
    const struct maps *details; // for a twin: the process's mappings, just read
    bool dont_dump_too;
    volatile uint64_t *cleared; // shared memory that is set to 0 within the pause; may be NULL
};

struct hold_outcome;

struct hold {
    enum hold_method method;
    struct instant instant;
    int copies_fd;
    struct process *twin;      // or NULL
    uint64_t longest_pause_ns; // final once it is released

    pid_t guard_pid;
    int guard_fd;
    struct hold_outcome *outcome;
};

/** No other thread of ours may be running. Fails with ERR_UNSAFE if the method is not safe, or
 *  would take too long a pause. */
MUST_CHECK struct error *hold_take(const struct process *process,
                                   const struct hold_request *request, struct hold **ret);

/** With HOLD_AT_EXIT, hold_take() returns once the process is watched. When guard_fd is readable,
 *  this gets the instant, which has one thread alone. Fails if there will be none. */
MUST_CHECK struct error *hold_await_exit(struct hold *hold);

/** Fails if the guard has had to let go, so that what was read until now may be wrong. */
MUST_CHECK struct error *hold_check(const struct hold *hold);

/** Lets go, and waits until the process is rid of the twin or running again. */
void hold_release(struct hold *hold);

void hold_free(struct hold *hold);
DEFINE_CLEANUP(struct hold *, hold_free)
