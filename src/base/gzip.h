// gzip compression.
#pragma once

#include "base/outfile.h"

/** Writes @data to @file as one gzip member. */
MUST_CHECK struct error *gzip_write(struct outfile *file, const void *data, size_t bytes);
