// Prints a stack, a frame a line.
#pragma once

#include <stdio.h>

#include "profile/stack.h"

/** Its name, and its place in a column of its own, or in brackets unless @aligned. */
void frames_print_one(FILE *out, const struct profile *profile, const struct stack_frame *frame,
                      bool aligned);

/** Down to main(). With @abridged, the middle of a long one is left out. */
void frames_print(FILE *out, const struct profile *profile, const struct profile_sample *sample,
                  bool abridged);
