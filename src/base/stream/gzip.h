// gzip compression.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define GZIP_WINDOW_BITS (15 + 16) // 16 asks zlib for a gzip header

/** Appends @data to @out as one gzip member. */
MUST_CHECK struct error *gzip_pack(const void *data, size_t bytes, byte_list *out);
