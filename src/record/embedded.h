// Knows an allocator that was linked into a program by its messages, which stripping leaves.
#pragma once

#include "image/binary.h"

/** "jemalloc", "mimalloc" or "tcmalloc"; or NULL. */
const char *embedded_allocator(const struct binary *binary);
