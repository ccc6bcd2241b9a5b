// What each stack held at the highest point of a recording. It is a label, and not a type of value,
// so that a heap profile always has Go's four. Only a profile whose peak is well above its end has
// it.
#pragma once

#include "profile/profile.h"

#define PEAK_LABEL "peak"
#define PEAK_METRIC "peak_space"

static inline bool peak_is_notable(double peak_bytes, double present_bytes)
{
    return peak_bytes > 2 * present_bytes + 8.0 * MIB;
}

/** 0 if it has no such label. */
int64_t peak_of_sample(const struct profile *profile, const struct profile_sample *sample);

/** The sample that held the most, or NULL if there was no peak. Sets the sum of all. */
const struct profile_sample *peak_find_largest(const struct profile *profile, int64_t *ret_total);

/** Adds PEAK_METRIC to a heap profile. Without a peak, that is the same as inuse_space. */
void peak_add_metric(struct profile *profile);
