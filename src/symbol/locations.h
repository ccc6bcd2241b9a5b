// Names the frames that an unwinder has met, as the locations of a profile.
#pragma once

#include "profile/profile.h"
#include "symbol/unwind.h"

/** Start it as all zeros. It serves one profile, and the frames of one unwinder. */
struct locations {
    VEC(struct frame) frames; // by id
    index_list by_frame;      // in the profile, of those that have been named
    struct intmap mappings;   // in the profile, by the binary's index plus one
};

struct locations_request {
    const struct binary *program; // becomes the first mapping; may be NULL
    int root_fd;                  // as for names_open()
    const char *perf_map_path;    // under that root; may be NULL
    bool (*may_download)(void);   // is asked before each binary is named; NULL for never
};

/** Copies the frames that are new. Naming them needs the binaries, but not the unwinder. */
void locations_take(struct locations *locations, const struct unwinder *unwinder);

/** Adds a location to @profile for each frame that has none yet. */
void locations_name(struct locations *locations, struct profile *profile,
                    const struct locations_request *request);

void locations_free(struct locations *locations);

/** Adds a location that stands for no code, such as "[cut short]". */
uint32_t locations_add_marker(struct profile *profile, const char *text);
