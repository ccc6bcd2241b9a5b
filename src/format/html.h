// The page, with more in it than a report. format_write_html() writes the plain one.
#pragma once

#include <stdio.h>

#include "format/report.h"

/** Each is JSON from base/json.h, as web/data.js describes it, or NULL. */
struct html_extras {
    const char *live; // with this, the page may ask its own server for newer data
    const char *why;  // findings, with which the page opens
};

MUST_CHECK struct error *html_write(const struct report *report, struct html_extras extras,
                                    FILE *out);
