// Writes a report for any command, and prints its warnings.
#pragma once

#include "base/outfile.h"
#include "cli/command.h"
#include "format/format.h"

#define RENDER_FILE_MODE 0666

/** For a `const struct format *`. */
command_setter render_set_format;

/** Writes and commits @file. The report is of @profile, or if that is NULL of @request's paths.
 *  format_prepare() must have passed. */
MUST_CHECK struct error *render_report(const struct report_request *request,
                                       const struct profile *profile, const struct format *format,
                                       struct outfile *file);
