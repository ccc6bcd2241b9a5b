// The paragraph that opens the answer: how much the process uses, whether it grows, and what else
// is true of all of it.
#pragma once

#include "explain/findings.h"

/** The caller frees it. */
char *headline_write(const struct findings *findings);
