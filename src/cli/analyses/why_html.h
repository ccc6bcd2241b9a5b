// The answer of `heapsnap why` as one page that works offline.
#pragma once

#include <stdio.h>

#include "explain/findings.h"

/** The page holds the findings' texts as they are, so judge them with withholds_text. */
MUST_CHECK struct error *why_html_write(FILE *out, const struct findings *findings);
