// Records a process through its execs, with its descendants under --children, or a command from its
// start; and adds all their profiles up.
#pragma once

#include "cli/recording/destination.h"
#include "cli/recording/member.h"
#include "cli/signals.h"

typedef VEC(struct member) member_list; // one for each program that each process has run

/** Returns the exit status. */
int family_record(struct record_settings *settings);

/** What a recording leaves when its process starts another program. */
struct family_origin {
    const struct process *process; // as it was; borrowed
    struct profile *profile;
    uint64_t started_ns;
    struct destination *destination;
    struct signals *signals;
};

/** Goes on with the new program, and takes over the rest of @origin. */
int family_follow_exec(const struct record_settings *settings, struct family_origin origin);

/** The totals by command, the stacks that hold the most in @sum, and what went wrong. */
void family_summary_print(FILE *out, const member_list *members, const struct profile *sum,
                          size_t top, bool is_followed);
