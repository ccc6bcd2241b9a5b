// The rows of an analysis, described once for text, JSON and CSV. A row is made when it is asked
// for, so a table of any length takes no memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TABLE_MAX_COLUMNS 10

enum table_type {
    TABLE_COUNT,
    TABLE_BYTES,
    TABLE_ADDRESS,
    TABLE_FLAG,
    TABLE_WORD,    // one of our own
    TABLE_TEXT,    // from the target
    TABLE_EXAMPLE, // likewise; a terminal shows it only if there is room
};

/** A format leaves out the columns that have no name in it. */
struct table_column {
    enum table_type type;
    const char *json; // "a.b" is the member b of an object a
    const char *csv;
    const char *title;
    unsigned place; // in text, where the numbers come first
};

struct table_cell {
    bool is_set;
    int64_t number;
    char *text; // the reader frees it
};

struct table {
    const char *name;     // in JSON
    const char *row_name; // starts each row, in a CSV file that several tables share
    struct table_column columns[TABLE_MAX_COLUMNS];
    size_t row_count;
    bool is_growth;

    /** Fills @cells, which start as zeros. A text may be cut to @max_text_bytes. */
    void (*read_row)(const struct table *table, size_t row, size_t max_text_bytes,
                     struct table_cell *cells);
    const void *source, *part; // for that
};

static inline struct table_cell table_number(int64_t number)
{
    return (struct table_cell){true, number, NULL};
}

/** Takes over @text, which may be NULL. */
static inline struct table_cell table_text(char *text)
{
    return (struct table_cell){text != NULL, 0, text};
}

/** How many of @count rows are shown under --top. */
static inline size_t table_top(size_t count, size_t top)
{
    return top && top < count ? top : count;
}
