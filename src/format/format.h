// The table of output formats. Each writes a report to a stream, whose own failures are the
// caller's to find.
#pragma once

#include <stdio.h>

#include "format/report.h"

typedef struct error *format_writer(const struct report *report, FILE *out);

struct format {
    const char *name;
    const char *extensions[4];
    format_writer *write; // NULL if this build lacks the library
    const char *library;
    unsigned views;    // a bit for each enum report_view that it can be asked for
    bool is_binary;    // not for a terminal
    bool has_trend;    // it shows the charted stacks of a series
    bool keeps_detail; // see struct merger
};

/** Ends with one that has no name. The first is the default. */
extern const struct format formats[];

/** NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

/** How much of @path comes before the extension of its format. */
size_t format_stem_bytes(const char *path);

/** Fails, with ERR_USAGE for a view that it has not, unless @format can serve @request; which it
 *  then tells what it needs. */
MUST_CHECK struct error *format_prepare(const struct format *format,
                                        struct report_request *request);

/** The names of the views, by enum report_view. Ends with NULL. */
extern const char *const format_view_names[];

format_writer format_write_text, format_write_json, format_write_csv, format_write_html,
    format_write_svg, format_write_pdf, format_write_png, format_write_dot, format_write_folded,
    format_write_callgrind, format_write_xlsx;
