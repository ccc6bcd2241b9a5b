// One table as CSV: the view's, or by default the functions, and for a series its snapshots.
#include "base/csv.h"

#include <inttypes.h>

#include "base/clock.h"
#include "format/format.h"
#include "format/sheet.h"
#include "profile/amount.h"

struct csv {
    struct sheet sheet;
    FILE *out;
    bool in_row;
};

static FILE *start_cell(struct sheet *sheet)
{
    struct csv *csv = (struct csv *)sheet;
    if (csv->in_row)
        putc(',', csv->out);
    csv->in_row = true;
    return csv->out;
}

static void add_text(struct sheet *sheet, const char *text)
{
    csv_write_text(start_cell(sheet), text);
}

static void add_number(struct sheet *sheet, int64_t value)
{
    fprintf(start_cell(sheet), "%" PRId64, value);
}

static void add_time(struct sheet *sheet, int64_t time_ns)
{
    fprintf(start_cell(sheet), "%s.%03d", amount_date(time_ns).text,
            (int)((uint64_t)time_ns / NS_PER_MS % 1000));
}

static void add_blank(struct sheet *sheet)
{
    start_cell(sheet);
}

static void end_row(struct sheet *sheet)
{
    struct csv *csv = (struct csv *)sheet;
    putc('\n', csv->out);
    csv->in_row = false;
}

struct error *format_write_csv(const struct report *report, FILE *out)
{
    struct csv csv = {{add_text, add_number, add_time, add_blank, end_row}, out, false};
    if (report->view == VIEW_GROWTH)
        sheet_growth(&csv.sheet, report);
    else if (report->view == VIEW_STACKS)
        sheet_stacks(&csv.sheet, report);
    else if (report->view == VIEW_DEFAULT && report->series && !report->is_diff)
        sheet_snapshots(&csv.sheet, report);
    else
        sheet_functions(&csv.sheet, report);
    return NULL;
}
