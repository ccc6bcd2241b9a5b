// The tables that CSV and xlsx share, handed over cell by cell.
#pragma once

#include "format/report.h"

/** The first row of a table is its headings. */
struct sheet {
    void (*text)(struct sheet *sheet, const char *text);
    void (*number)(struct sheet *sheet, int64_t value);
    void (*time)(struct sheet *sheet, int64_t time_ns);
    void (*blank)(struct sheet *sheet);
    void (*end_row)(struct sheet *sheet);
};

// The columns of sheet_snapshots(). The charted stacks follow, then the file's name.
enum {
    SHEET_TIME,
    SHEET_RSS,
    SHEET_TOTAL,
    SHEET_FIRST_CHARTED,
};

typedef void sheet_table(struct sheet *sheet, const struct report *report);

/** The last two need a series. */
sheet_table sheet_functions, sheet_stacks, sheet_snapshots, sheet_growth;
