// Adds profiles together, or takes one from another. Stacks are matched by their functions, lines
// and labels, never by address, so they match across restarts and address randomisation.
// Every location of a source must have a line.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/** Start it as all zeros. */
struct merger {
    bool keeps_detail; // tells stacks apart by offset and by block size too, as pprof does
    struct profile *profile;
    struct intern mapping_keys, location_keys, sample_keys;
    unsigned lost_types;                  // a bit for each that some source lacked
    double magnitudes[PROFILE_MAX_TYPES]; // guard the sums against overflow
    size_t sources;
};

void merger_free(struct merger *merger);

/** Sets @ids to the merged sample of each of @source's. Those that are new start at zero. */
void merger_match(struct merger *merger, const struct profile *source, index_list *ids);

/** Adds @source's values, times a @sign of 1 or -1. Only the types that all sources have are kept.
 *  Fails with ERR_FORMAT if that leaves none. */
MUST_CHECK struct error *merger_add(struct merger *merger, const struct profile *source, int sign);

/** Hands over the sum, in which every sample has a frame. Something must have been added. */
struct profile *merger_finish(struct merger *merger);
