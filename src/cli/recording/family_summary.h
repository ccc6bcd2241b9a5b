// The text that ends the recording of a family.
#pragma once

#include "cli/recording/member.h"

/** The totals by command, the stacks that hold the most in @sum, and what went wrong. */
void family_summary_print(FILE *out, const member_list *members, const struct profile *sum,
                          size_t top, bool is_followed);
