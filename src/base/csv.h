// Writes CSV cells that a spreadsheet takes for text.
#pragma once

#include <stdio.h>

/** Writes @text sanitized and quoted, with an apostrophe before anything that could be a formula.
 */
void csv_write_text(FILE *out, const char *text);
