// The pprof format: a gzipped protocol buffer.
#pragma once

#include "base/outfile.h"
#include "profile/profile.h"

// What pprof has no field for goes into comments: one of these, then a decimal number.
#define PPROF_RSS_COMMENT "heapsnap.rss_bytes="
#define PPROF_OOM_COMMENT "heapsnap.oom_kills="
#define PPROF_RUN_COMMENT "heapsnap.run_ns="

/** Appends the file's bytes to @ret. */
MUST_CHECK struct error *pprof_encode(const struct profile *profile, byte_list *ret);

MUST_CHECK struct error *pprof_write(const struct profile *profile, struct outfile *file);

/** The same to a stream, whose own failures are the caller's to find. */
MUST_CHECK struct error *pprof_print(const struct profile *profile, FILE *out);
