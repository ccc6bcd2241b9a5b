// Writes an image as an ELF core, laid out as the kernel does it.
#pragma once

#include "base/stream/sink.h"
#include "image/image.h"

/** Is told how many of the bytes are done. An error from it ends the writing. */
typedef struct error *core_progress(uint64_t done_bytes, uint64_t total_bytes);

/** How much memory will be written. */
uint64_t core_data_bytes(const struct image *image);

MUST_CHECK struct error *core_write(struct image *image, struct sink *sink,
                                    core_progress *progress);
