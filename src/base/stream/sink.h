// Writes a long stream with runs of zeros in it: as holes, as they are, or compressed with zstd.
#pragma once

#include "base/outfile.h"

struct sink;

/** @file is borrowed. */
struct sink *sink_new(struct outfile *file, bool compress);
void sink_free(struct sink *sink);
DEFINE_CLEANUP(struct sink *, sink_free)

/** Whether zeros cost nothing. */
bool sink_takes_holes(const struct sink *sink);

MUST_CHECK struct error *sink_write(struct sink *sink, const void *data, size_t bytes);
MUST_CHECK struct error *sink_write_zeros(struct sink *sink, uint64_t bytes);

/** As sink_write(), but pages of zeros become holes. */
MUST_CHECK struct error *sink_write_sparse(struct sink *sink, const uint8_t *data, size_t bytes);

/** Ends the stream. *@ret_bytes is what was written, holes aside. */
MUST_CHECK struct error *sink_finish(struct sink *sink, uint64_t *ret_bytes);
