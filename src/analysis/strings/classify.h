// Marks the bytes that are text, in a bitmap with a bit for each.
#pragma once

#include "arch/classify.h"

/** This many bytes past the end are read too, for a character that starts before it. */
#define CLASSIFY_LOOKAHEAD 4

enum strings_encoding {
    ENCODING_UTF8,
    ENCODING_ASCII,
    ENCODING_UTF16, // little-endian, at even offsets, in the alphabets below U+0800
};

classify_function classify_portable;

/** The fastest that this CPU can run. */
classify_function *classify_fastest(void);

/** Fills @words words of @text, and may change one more. @scratch has room for @words. */
void classify_text(const uint8_t *bytes, size_t words, enum strings_encoding encoding,
                   uint64_t *text, uint64_t *scratch);
