// The heap profile that a Go program had when its core was taken.
#pragma once

#include "image/image.h"
#include "profile/profile.h"

/** @image has its modules. Fails with ERR_UNSUPPORTED, and the reason, if it holds no profile. */
MUST_CHECK struct error *coreheap_read(struct image *image, struct profile **ret);
