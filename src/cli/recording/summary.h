// The text that ends a recording: short, plain, and fit to paste into a ticket.
#pragma once

#include <stdio.h>

#include "record/result.h"

/** Shows the @top stacks that hold the most (0 for all). @path is that of the profile or the
 *  series, and @report_path that of a report; either is NULL if there is none. */
void summary_print(FILE *out, const struct session *session, const struct result *result,
                   size_t top, const char *path, const char *report_path);

/** The part between the first line and the notes, for a CPU profile that has samples. */
void summary_print_cpu(FILE *out, const struct profile *profile, size_t top);

/** A closing line, and the last two, which name the files. */
void summary_print_note(FILE *out, const char *topic, const char *text);
void summary_print_files(FILE *out, const char *path, const char *report_path);
