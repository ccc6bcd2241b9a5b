// Where an analysis writes its answer, and in which format.
#pragma once

#include "base/json.h"
#include "base/outfile.h"
#include "base/units.h"
#include "cli/input.h"

enum output_format {
    OUTPUT_UNSET,
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_CSV,
    OUTPUT_PPROF,
};

struct output_settings {
    const char *path; // NULL for standard output
    enum output_format format;
};

command_setter output_set_format;

/** @type has a member `output`. */
// clang-format off
#define OUTPUT_OPTIONS(type) \
    {"output", 'o', "FILE", "default: standard output", command_set_text, \
     offsetof(type, output.path)}, \
    {"format", 0, "text|json|csv|pprof", "default: by the extension of -o, else text", \
     output_set_format, offsetof(type, output.format)}
// clang-format on

/** Fails if @path is standard output and that is a terminal. @what is, say, "a core". */
MUST_CHECK struct error *output_check_binary(const char *path, const char *what);

/** Fails if an output that is open would replace the program of @process, or a library. */
MUST_CHECK struct error *output_check_spares(const struct process *process);

/** Says so if the name that was chosen for @file was taken. */
void output_tell_name(const struct outfile *file, const char *stem, const char *suffix);

/** Settles settings->format, and opens the file. It is private if it is to show memory contents. */
MUST_CHECK struct error *output_open(struct output_settings *settings, bool shows_contents,
                                     struct outfile **ret);

/** "1.5 MiB" of "bytes" or "1,000" of "count"; with @is_growth, "+1.5 MiB". */
struct units_text output_amount(int64_t value, const char *unit, bool is_growth);

/** Writes the member "warnings", with those of @image and, unless it is NULL, of @base. */
void output_json_warnings(struct json *json, const struct image *image, const struct image *base);

/** Prints @text sanitized, and cut to @max_bytes with "..." if it is longer. Quotes show any
 *  space at its ends. Returns how many bytes that took. */
size_t output_print_text(FILE *out, const char *text, size_t max_bytes);

/** The same for a table's last cell, which starts at @column. On a terminal it is cut at the edge
 *  too, unless @max_bytes is SIZE_MAX. Returns the column behind it. */
size_t output_print_cell(FILE *out, const char *text, size_t max_bytes, size_t column);
