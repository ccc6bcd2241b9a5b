// Reads a folder of profiles as a series, one file at a time.
#pragma once

#include "format/read/source.h"

/** Leaves the last snapshot's values in source->merger, and the metric's name, which the caller
 *  frees, in *@ret_metric. A file that cannot be read, or lacks the metric, gets a warning.
 *  If the request is_series, its paths are read instead, and @folder serves only in an error. */
MUST_CHECK struct error *folder_read(struct source *source, const char *folder, struct series **ret,
                                     char **ret_metric);
