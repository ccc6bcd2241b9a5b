// Takes samples, or their inner frames, out of a profile by the names in their stacks
// or by their labels.
#pragma once

#include <regex.h>

#include "base/error.h"
#include "profile/profile.h"

/** @pattern is a POSIX extended expression, or NULL, which gives NULL. Fails with ERR_USAGE. */
MUST_CHECK struct error *filter_compile(const char *pattern, regex_t **ret);
void filter_free(regex_t *filter);
DEFINE_CLEANUP(regex_t *, filter_free)

/** Whether a @pattern from a file is sure to cost filter_compile() little time and memory. */
bool filter_is_cheap(const char *pattern);

/** Keeps the samples that have a function, source file or module that matches @focus, and none
 *  that matches @ignore. Either may be NULL. */
void filter_samples(struct profile *profile, const regex_t *focus, const regex_t *ignore);

/** Keeps the samples that have the label @pair, which is KEY=VALUE. */
void filter_by_label(struct profile *profile, const char *pair);

/** Drops the outermost function that matches @drop and not @keep, and all that it calls, from each
 *  stack. Names are matched without their arguments. @keep may be NULL. */
void filter_inner_frames(struct profile *profile, const regex_t *drop, const regex_t *keep);
