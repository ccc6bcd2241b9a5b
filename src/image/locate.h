// Finds the binaries that a core or a profile names, which may come from another machine.
#pragma once

#include "base/error.h"
#include "image/binary.h"

struct locator {
    int root_fd;     // the sysroot, or our own root
    const char *exe; // stands in for the program; may be NULL
};

/** @sysroot and @exe may be NULL, and @exe is borrowed. Fails if either cannot be opened. */
MUST_CHECK struct error *locator_init(struct locator *locator, const char *sysroot,
                                      const char *exe);
void locator_free(struct locator *locator);

/** Opens the ELF file that was at @path: there under the root, or by its bare name in the root.
 *  If @build_id is not empty the file must have it. Returns -1 if there is none, and then tells in
 *  *@ret_other_build whether one was found that is of another build. */
int locator_open(const struct locator *locator, const char *path, const char *build_id,
                 bool is_program, bool *ret_other_build);
