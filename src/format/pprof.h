// The pprof format: a gzipped protocol buffer.
#pragma once

#include "base/outfile.h"
#include "profile/profile.h"

MUST_CHECK struct error *pprof_write(const struct profile *profile, struct outfile *file);
