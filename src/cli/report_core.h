// Lets `report` take the core of a Go program wherever it takes a profile.
#pragma once

#include "format/report.h"

/** A report_request.read_other. */
MUST_CHECK struct error *report_read_core(const struct report_request *request, const char *path,
                                          string_list *warnings, struct profile **ret);
