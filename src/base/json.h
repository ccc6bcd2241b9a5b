// Writes JSON as a stream, with yajl, so that a table of any length takes no memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/** Start it as {out}. In each call @key is NULL inside an array and at the top. */
struct json {
    FILE *out;
    struct yajl_gen_t *generator; // while the outermost value is open
    int depth;
    int one_line_depth; // from which nothing is put on a new line; 0 for none
    bool is_in_row;     // that has begun in the output
};

/** @bracket is '{' or '['. The ending takes the matching one. */
void json_begin(struct json *json, const char *key, char bracket);
void json_end(struct json *json, char bracket);

/** Begins an object that stays on one line, as a row of a table should. */
void json_begin_row(struct json *json, const char *key);

/** Invalid UTF-8 becomes U+FFFD. What a terminal or an HTML parser would act on is escaped. */
void json_string(struct json *json, const char *key, const char *text);

void json_integer(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value);
void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);

/** As a string in hex, since many readers lose bits of a 64-bit number. */
void json_address(struct json *json, const char *key, uint64_t addr);
