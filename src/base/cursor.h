// Reads untrusted bytes in order. Past the end everything reads as zero, and `failed` is set.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool big_endian;
    bool failed;
};

/** The next @bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t bytes)
{
    if (bytes > cursor->left) {
        cursor->left = 0;
        cursor->failed = true;
        return NULL;
    }
    cursor->at += bytes;
    cursor->left -= bytes;
    return cursor->at - bytes;
}

/** An unsigned number of up to 8 @bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t bytes)
{
    const uint8_t *at = cursor_take(cursor, bytes);
    uint64_t number = 0;
    for (size_t i = 0; at && i < bytes; i++)
        number = number << 8 | at[cursor->big_endian ? i : bytes - 1 - i];
    return number;
}

/** A string that ends in a NUL, or an empty one. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const uint8_t *at = cursor_take(cursor, length + 1);
    return at ? (const char *)at : "";
}

/** A cursor of its own over the next @bytes. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t bytes)
{
    const uint8_t *at = cursor_take(cursor, bytes);
    return (struct cursor){at, at ? bytes : 0, cursor->big_endian, cursor->failed};
}
