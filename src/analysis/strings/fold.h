// Turns a string into its pattern: numbers become N, hex ids HEX and UUIDs UUID.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FOLD_MAX_BYTES 4096 // the rest of a longer string plays no part

/** A hash of the pattern of @text, which is not empty; or 0 if there is nothing to fold. */
uint64_t fold_key(const uint8_t *text, size_t length, uint64_t seed);

/** The pattern as people read it. The caller frees it. */
char *fold_name(const char *text);

/** Converts what ENCODING_UTF16 finds into @out, which has room for @bytes. Returns the length. */
size_t fold_from_utf16(const uint8_t *text, size_t bytes, uint8_t *out);
