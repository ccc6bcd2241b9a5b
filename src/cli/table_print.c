#include "cli/table_print.h"

#include <inttypes.h>

#include "base/csv.h"
#include "cli/output.h"
#include "cli/terminal.h"

#define SHOWN_BYTES 100
#define MAX_TEXT_BYTES MIB
#define NUMBER_WIDTH 12
#define EXAMPLE_LEAD "    e.g. "

struct row {
    struct table_cell cells[TABLE_MAX_COLUMNS];
};

static struct row read_row(const struct table *table, size_t index, size_t max_text_bytes)
{
    struct row row = {0};
    table->read_row(table, index, max_text_bytes, row.cells);
    return row;
}

static void row_free(struct row *row)
{
    for (size_t i = 0; i < TABLE_MAX_COLUMNS; i++)
        free(row->cells[i].text);
}

// The column that text shows at @place, or NULL.
static const struct table_column *column_at(const struct table *table, unsigned place)
{
    for (size_t i = 0; i < TABLE_MAX_COLUMNS; i++) {
        if (table->columns[i].title && table->columns[i].place == place)
            return &table->columns[i];
    }
    return NULL;
}

size_t table_text_column(const struct table *table)
{
    size_t width = 1;
    for (size_t i = 0; i < TABLE_MAX_COLUMNS; i++)
        width +=
            table->columns[i].title && table->columns[i].type <= TABLE_BYTES ? NUMBER_WIDTH + 1 : 0;
    return width;
}

static void print_text_row(FILE *out, const struct table *table, const struct row *row,
                           bool is_whole)
{
    size_t max_bytes = is_whole ? SIZE_MAX : SHOWN_BYTES, at = table_text_column(table);
    for (unsigned place = 0; place < TABLE_MAX_COLUMNS; place++) {
        const struct table_column *column = column_at(table, place);
        const struct table_cell *cell = column ? &row->cells[column - table->columns] : NULL;
        if (cell && column->type <= TABLE_BYTES) {
            const char *unit = column->type == TABLE_BYTES ? "bytes" : "count";
            fprintf(out, "%*s ", NUMBER_WIDTH,
                    output_amount(cell->number, unit, table->is_growth).text);
        } else if (cell && column->type != TABLE_EXAMPLE) {
            fputc(' ', out);
            at = output_print_cell(out, cell->text, max_bytes, at) + strlen(EXAMPLE_LEAD);
        } else if (cell && cell->is_set &&
                   (is_whole || at + terminal_room(out, at) <= terminal_columns(out))) {
            fputs(EXAMPLE_LEAD, out);
            output_print_cell(out, cell->text, max_bytes, at);
        }
    }
    fputc('\n', out);
}

void table_print_text(FILE *out, const struct table *table, bool is_whole)
{
    if (!table->row_count)
        return;
    fputc('\n', out);
    for (unsigned place = 0; place < TABLE_MAX_COLUMNS; place++) {
        const struct table_column *column = column_at(table, place);
        if (column && column->type <= TABLE_BYTES)
            fprintf(out, "%*s ", NUMBER_WIDTH, column->title);
        else if (column && column->type != TABLE_EXAMPLE)
            fprintf(out, " %s\n", column->title);
    }
    for (size_t i = 0; i < table->row_count && !ferror(out); i++) {
        AUTO(row_free)
        struct row row = read_row(table, i, is_whole ? MAX_TEXT_BYTES : SHOWN_BYTES + 4);
        print_text_row(out, table, &row, is_whole);
    }
}

static void print_json_cell(struct json *json, const char *key, enum table_type type,
                            const struct table_cell *cell)
{
    if (type >= TABLE_WORD)
        json_string(json, key, cell->text);
    else if (type == TABLE_FLAG)
        json_bool(json, key, cell->number);
    else if (type == TABLE_ADDRESS)
        json_address(json, key, (uint64_t)cell->number);
    else
        json_integer(json, key, cell->number);
}

static void print_json_row(struct json *json, const struct table *table, const struct row *row)
{
    AUTO(freep) char *inner = NULL; // the object that is open
    json_begin_row(json, NULL);
    for (size_t i = 0; i < TABLE_MAX_COLUMNS; i++) {
        const char *key = table->columns[i].json, *dot = key ? strchr(key, '.') : NULL;
        if (!key || !row->cells[i].is_set)
            continue;
        if (inner && (!dot || strncmp(key, inner, (size_t)(dot - key)) != 0)) {
            json_end(json, '}');
            free(TAKE(inner));
        }
        if (dot && !inner)
            json_begin_row(json, inner = xstrndup(key, (size_t)(dot - key)));
        print_json_cell(json, dot ? dot + 1 : key, table->columns[i].type, &row->cells[i]);
    }
    if (inner)
        json_end(json, '}');
    json_end(json, '}');
}

void table_print_json(struct json *json, const struct table *table)
{
    json_begin(json, table->name, '[');
    for (size_t i = 0; i < table->row_count && !ferror(json->out); i++) {
        AUTO(row_free) struct row row = read_row(table, i, MAX_TEXT_BYTES);
        print_json_row(json, table, &row);
    }
    json_end(json, ']');
}

// Without a @row, the headings.
static void print_csv_row(FILE *out, const char *first, const struct table *table,
                          const struct row *row)
{
    fputs(first ?: "", out);
    for (size_t i = 0, written = first != NULL; i < TABLE_MAX_COLUMNS; i++) {
        const struct table_column *column = &table->columns[i];
        if (!column->csv)
            continue;
        fputs(written++ ? "," : "", out);
        if (!row || column->type == TABLE_WORD)
            fputs(row ? row->cells[i].text : column->csv, out);
        else if (column->type >= TABLE_TEXT)
            csv_write_text(out, row->cells[i].text ?: "");
        else if (row->cells[i].is_set)
            fprintf(out, "%" PRId64, row->cells[i].number);
    }
    fputc('\n', out);
}

void table_print_csv(FILE *out, const char *heading, const struct table *tables, size_t count)
{
    print_csv_row(out, heading, tables, NULL);
    for (const struct table *table = tables; table < tables + count; table++) {
        for (size_t i = 0; i < table->row_count && !ferror(out); i++) {
            AUTO(row_free) struct row row = read_row(table, i, MAX_TEXT_BYTES);
            print_csv_row(out, table->row_name, table, &row);
        }
    }
}
