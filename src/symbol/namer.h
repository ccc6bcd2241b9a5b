// Names the bare addresses of profiles from the files that were mapped. What it has learnt serves
// the next profile too.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct namer;

/** @sysroot and @exe may be NULL. They and @warnings are borrowed. */
MUST_CHECK struct error *namer_open(const char *sysroot, const char *exe, string_list *warnings,
                                    struct namer **ret);
void namer_close(struct namer *namer);
DEFINE_CLEANUP(struct namer *, namer_close)

/** Gives every location a line, at worst `module+0xoffset`. A file that is missing, or is of
 * another build, gets one warning. */
void namer_name(struct namer *namer, struct profile *profile);
