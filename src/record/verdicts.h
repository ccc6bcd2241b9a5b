// Tells, from a snapshot at the end of a recording, which of its live samples are lost.
#pragma once

#include "heap/reach.h"
#include "profile/profile.h"
#include "record/session.h"

/** After the classes of reach.h: in a heap that cannot be walked, all that is not lost. */
#define VERDICT_UNKNOWN REACH_CLASSES
#define VERDICT_COUNT (VERDICT_UNKNOWN + 1)

struct verdict_amount {
    double blocks, bytes;
};

struct verdicts_stack {
    struct verdict_amount amounts[VERDICT_COUNT]; // estimates, like the stack's live figures
    struct heap_total older; // lost blocks from before the recording that look like its own
};

/** Starts as all zeros. */
struct verdicts {
    struct snapshot *watch;   // for the exit
    struct error *why_missed; // if that has let the process go
    bool is_own_command, is_followed, are_known, is_heap_walked;
    bool saw_all;                      // of the roots, and of the heap if that was walked
    VEC(struct verdicts_stack) stacks; // as in the ledger
    struct verdict_amount lost;        // of the samples, indirectly too
    struct heap_total all_lost;        // in the whole heap, if that was walked
};

/** For a snapshot's pause to clear, so that no block is freed unseen before it. */
volatile uint64_t *verdicts_switch_of(struct session *session);

/** Has the process caught if it exits. If that is not possible, the session gets a warning.
 *  Nothing waits for the end of a command that heapsnap has started, so that may be held up.
 *  @birth_fd is as in struct snapshot_request. */
void verdicts_watch_exit(struct verdicts *verdicts, struct session *session, bool is_own_command,
                         int birth_fd);

/** Readable when the process is exiting, or the watch has failed; -1 without one. */
int verdicts_watch_fd(const struct verdicts *verdicts);

/** Once that is readable: whether the process is caught, and waits for verdicts_stop(). */
bool verdicts_has_caught(struct verdicts *verdicts);

/** Takes the snapshot, and in the place of session_stop() ends the recording at that very instant.
 *  A failure becomes a warning. */
void verdicts_stop(struct verdicts *verdicts, struct session *session);

void verdicts_free(struct verdicts *verdicts);

/** Splits each sample of @profile, which has one for each stack, by the label "leak". */
void verdicts_label(const struct verdicts *verdicts, struct profile *profile);

const char *verdicts_name(unsigned verdict);

static inline double verdicts_lost_bytes(const struct verdicts_stack *stack)
{
    return stack->amounts[REACH_LOST].bytes + stack->amounts[REACH_INDIRECTLY_LOST].bytes;
}
