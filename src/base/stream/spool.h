// Makes any input readable at any offset.
#pragma once

#include <stdint.h>

#include "base/error.h"

struct spool {
    int fd; // the caller closes it
    uint64_t bytes;
    struct error *damage; // why the compressed data ended early, or NULL; the caller frees it
};

/** Is shown the first bytes of an input that has to be copied, and may refuse it. */
typedef struct error *spool_check(const char *path, const uint8_t *start, size_t bytes);

/** Opens @path as infile_open() does. Unless it is a plain file, it is copied to an unnamed sparse
 *  file in $TMPDIR or /var/tmp. @check may be NULL. */
MUST_CHECK struct error *spool_open(const char *path, bool unpack, spool_check *check,
                                    struct spool *ret);
