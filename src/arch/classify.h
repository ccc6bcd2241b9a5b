// Finds text with vector instructions.
#pragma once

#include <stddef.h>
#include <stdint.h>

/** Fills @words words of both bitmaps from 64 times as many bytes. @ascii marks the printable
 *  characters and tab. @leads marks the bytes that could start a longer UTF-8 sequence, going by
 *  themselves and the next. */
typedef void classify_function(const uint8_t *bytes, size_t words, uint64_t *ascii,
                               uint64_t *leads);

/** NULL if this CPU lacks the instructions. */
classify_function *classify_with_vectors(void);
