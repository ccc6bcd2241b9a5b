// Tells which allocator a file or a process has. The names are "glibc", "jemalloc", "tcmalloc",
// "mimalloc" and "musl".
#pragma once

#include "image/image.h"

/** The allocator whose functions @binary defines, going by its symbols; or NULL. */
const char *allocators_defined_in(const struct binary *binary);

/** The one that was linked into @program, going by its messages, which stripping leaves; or NULL.
 */
const char *allocators_linked_into(const struct binary *program);

/** One other than glibc's that @image has as a library, or inside its program; or NULL. */
const char *allocators_beside_glibc(const struct image *image);
