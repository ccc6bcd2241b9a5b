// Makes a report of files, a folder or a profile in hand.
#pragma once

#include "format/report.h"

/** Reads what @request names. What is skipped or in doubt is added to @warnings, even on failure.
 */
MUST_CHECK struct error *report_load(const struct report_request *request, string_list *warnings,
                                     struct report **ret);

/** The same of @profile in place of the paths. Every location must have a line. */
MUST_CHECK struct error *report_of_profile(const struct report_request *request,
                                           const struct profile *profile, string_list *warnings,
                                           struct report **ret);
