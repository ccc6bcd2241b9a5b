// Draws the call graph with graphviz, if that is installed.
#pragma once

#include <stdio.h>

#include "format/report.h"

/** @type is what `dot -T` takes. */
MUST_CHECK struct error *dot_render(const struct report *report, const char *type, FILE *out);
