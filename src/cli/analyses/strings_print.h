// The answer of `heapsnap strings`, in each format.
#pragma once

#include "analysis/strings/strings.h"
#include "cli/output.h"

/** @base is NULL unless the figures are growth. */
MUST_CHECK struct error *strings_print(FILE *out, enum output_format format,
                                       const struct strings_result *result,
                                       const struct image *base);
