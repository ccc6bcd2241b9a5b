// Prints the tables of the analyses.
#pragma once

#include "analysis/table.h"
#include "base/json.h"

/** Prints nothing for an empty table. Texts are cut, also to the terminal, unless @is_whole. */
void table_print_text(FILE *out, const struct table *table, bool is_whole);

/** Where the texts start in that. */
size_t table_text_column(const struct table *table);

/** Writes it as a member. */
void table_print_json(struct json *json, const struct table *table);

/** Writes @count tables under the headings of the first. If their rows have names, the column of
 *  those is called @heading. */
void table_print_csv(FILE *out, const char *heading, const struct table *tables, size_t count);
