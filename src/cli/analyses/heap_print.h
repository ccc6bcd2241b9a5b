// What both `census` and `leaks` show of a heap.
#pragma once

#include "analysis/census.h"
#include "cli/output.h"

void heap_print_regions(FILE *out, const struct heap *heap, const struct regions *regions,
                        bool is_growth);

/** Writes the members "blocks" and "bytes". */
void heap_json_amount(struct json *json, struct heap_total total);

/** Writes @key with @total, or with null if it is not @known. */
void heap_json_total(struct json *json, const char *key, struct heap_total total, bool known);
