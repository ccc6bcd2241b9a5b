// The answer of `heapsnap leaks --at`, as text or JSON.
#pragma once

#include "analysis/leaks_block.h"
#include "cli/output.h"

void leaks_block_print(FILE *out, enum output_format format, const struct leaks_block *block);
