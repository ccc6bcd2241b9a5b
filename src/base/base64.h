// Base64, with padding.
#pragma once

#include <stddef.h>

/** The caller frees it. */
char *base64_encode(const void *data, size_t bytes);
