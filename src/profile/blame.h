// Which frame of a stack is the user's own code, and not an allocator's wrapper or a library's.
#pragma once

#include <regex.h>

#include "profile/stack.h"

/** May be all zeros. */
struct blame {
    regex_t *hidden; // further functions, files or modules to pass over; may be NULL
    bool shows_libraries;
};

/** The index of that frame among @frames, which are innermost first; 0 if there is none. */
size_t blame_find(const struct blame *blame, const struct profile *profile,
                  const stack_frames *frames);
