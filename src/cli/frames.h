// Prints a stack, a frame a line.
#pragma once

#include <stdio.h>

#include "cli/command.h"
#include "profile/blame.h"

// clang-format off
#define FRAMES_HIDE_OPTION \
    {"hide", 0, "RE", "start no stack with a function, file or module that matches", \
     frames_set_hidden, 0}
#define FRAMES_OPTIONS \
    FRAMES_HIDE_OPTION, \
    {"show-library-frames", 0, NULL, "start stacks at the allocator's caller, whoever's it is", \
     frames_show_libraries, 0}
// clang-format on

command_setter frames_set_hidden, frames_show_libraries;

/** Its name, and its place in a column of its own, or in brackets unless @aligned. */
void frames_print_one(FILE *out, const struct profile *profile, const struct stack_frame *frame,
                      bool aligned);

/** From the user's own frame down to main(). With @abridged, the middle of a long one is left out.
 */
void frames_print(FILE *out, const struct profile *profile, const struct profile_sample *sample,
                  bool abridged);
