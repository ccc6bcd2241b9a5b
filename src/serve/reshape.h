// Gives a profile the shape that a scraper or a service expects.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define RESHAPE_REST_FRAME "[other stacks]"

/** Dates it at its end with no duration, which marks a profile, and drops the labels that are
 *  numbers. Their drift would make a scraper take a stack for a new one. */
void reshape_as_snapshot(struct profile *profile);

/** What happened between two profiles, without the stacks that did not change. The types in
 *  @levels, a bit for each, keep the values of @after instead. */
MUST_CHECK struct error *reshape_change(const struct profile *before, const struct profile *after,
                                        unsigned levels, struct profile **ret);

/** Keeps @count types, from @first on, and the stacks that have any of them. */
void reshape_keep_types(struct profile *profile, size_t first, size_t count);

/** Makes negative values zero. */
void reshape_clamp(struct profile *profile);

/** Encodes @profile with at most @max_samples samples in @max_bytes before compression. The
 *  smallest stacks are added up under RESHAPE_REST_FRAME to make it fit, so the totals stay. */
MUST_CHECK struct error *reshape_fit(const struct profile *profile, size_t max_samples,
                                     size_t max_bytes, byte_list *ret);

/** The size of an encoded profile before compression. */
size_t reshape_unpacked_bytes(const byte_list *encoded);
