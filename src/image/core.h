// Reads ELF cores, whoever wrote them.
#pragma once

#include "image/image.h"
#include "image/locate.h"

/** @path may be compressed, a pipe or "-"; it is then unpacked into an unnamed file in $TMPDIR or
 *  /var/tmp. A core that is cut short gives what is there, and a warning.
 *  Fails with ERR_FORMAT if it is no core. */
MUST_CHECK struct error *core_open(const char *path, struct image **ret);

/** Any file, as one mapping at address 0. Only a compressed core is unpacked. */
MUST_CHECK struct error *core_open_raw(const char *path, struct image **ret);

/** Sets image->modules, and warns of the binaries that are missing. @locator is borrowed. */
void core_find_modules(struct image *image, const struct locator *locator);
