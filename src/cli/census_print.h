// The parts of a census that `leaks` shows too.
#pragma once

#include "base/units.h"
#include "cli/output.h"
#include "heap/census.h"

/** "1.5 MiB", or with @is_growth "+1.5 MiB". */
struct units_text census_print_size(int64_t bytes, bool is_growth);

void census_print_regions(FILE *out, const struct heap *heap, const struct regions *regions,
                          bool is_growth);
void census_json_regions(struct json *json, const struct heap *heap, const struct regions *regions);

/** Writes the members "blocks" and "bytes". */
void census_json_amount(struct json *json, struct heap_total total);

/** Writes @key with @total, or with null if it is not @known. */
void census_json_total(struct json *json, const char *key, struct heap_total total, bool known);
