// Names the frames that an unwinder has met, as the locations of a profile.
#pragma once

#include "profile/profile.h"
#include "symbol/unwind.h"

struct locations_request {
    const struct unwinder *unwinder;
    const struct binary *program; // becomes the first mapping; may be NULL
    int root_fd;                  // as for names_open()
    bool (*may_download)(void);   // is asked before each binary is named; NULL for always
};

/** Returns the location of each frame, by its id. The caller frees that. */
uint32_t *locations_add(struct profile *profile, const struct locations_request *request);

/** Adds a location that stands for no code, such as "[cut short]". */
uint32_t locations_add_marker(struct profile *profile, const char *text);
