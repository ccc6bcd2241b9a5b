// Base64, with padding.
#pragma once

#include "base/vec.h"

/** The caller frees it. */
char *base64_encode(const void *data, size_t bytes);

/** Replaces the contents of @ret. Fails if @text is not base64. */
MUST_CHECK bool base64_decode(const char *text, byte_list *ret);
