// Makes text from a target fit to show.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** What any file system and any shell takes in a name. */
#define TEXT_PORTABLE_CHARS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/** The length of the valid UTF-8 sequence at @bytes, or 0. It reads no further than the first byte
 *  that does not belong to it. */
size_t text_decode(const unsigned char *bytes, uint32_t *ret_point);

/** Whether a terminal shows @point without acting on it. */
bool text_is_harmless(uint32_t point);

/** A copy of @text, which the caller frees, that is valid UTF-8 on one line. Bytes of control
 *  characters, of direction overrides and of invalid sequences are written as \xNN. */
char *text_sanitize(const char *text);

/** The length of the longest start of @text, up to @max_bytes, that splits no character. */
int text_fit(const char *text, size_t max_bytes);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/** A copy of @text, which the caller frees, less @suffix if it ends with that. */
char *text_copy_without(const char *text, const char *suffix);

/** @path as one word that a shell passes on unchanged, and no command takes for a flag.
 *  The caller frees it. */
char *text_quote_for_shell(const char *path);

/** The number on the first line of @text that starts with @key, as in the files of /proc. */
uint64_t text_field(const char *text, const char *key, uint64_t otherwise);
