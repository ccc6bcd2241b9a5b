// The page as a server sends it. format_write_html() writes the one that stands alone.
#pragma once

#include <stdio.h>

#include "format/report.h"

/** A page that may ask its own server for newer data. @live is JSON, which web/live.js reads. */
MUST_CHECK struct error *html_write_live(const struct report *report, const char *live, FILE *out);
