// Records a process through its execs, with its descendants under --children, or a command from its
// start; and adds all their profiles up.
#pragma once

#include "cli/member.h"

typedef VEC(struct member) member_list; // one for each program that each process has run

/** Returns the exit status. */
int family_record(const struct record_settings *settings);

/** The totals by command, the stacks that hold the most in @sum, and what went wrong. */
void family_summary_print(FILE *out, const member_list *members, const struct profile *sum,
                          size_t top);
