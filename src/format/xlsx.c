// A workbook with a sheet for each table, and for a series a line chart of the spreadsheet's own.
#include <errno.h>
#include <sys/mman.h>
#include <xlsxwriter.h>

#include "base/file.h"
#include "base/text.h"
#include "format/format.h"
#include "format/sheet.h"

#define MAX_CELL_BYTES 32000 // Excel takes 32,767 characters
#define NS_PER_DAY 86400e9
#define DAYS_BEFORE_1970 25569
#define SNAPSHOTS "Snapshots"

struct workbook {
    struct sheet sheet;
    lxw_workbook *book;
    lxw_worksheet *page;
    lxw_format *heading, *number, *time;
    lxw_row_t row;
    lxw_col_t column;
    lxw_error failure;
};

static void end_cell(struct workbook *out, lxw_error result)
{
    out->failure = out->failure ? out->failure : result;
    out->column++;
}

// A string cell is never taken for a formula, whatever it starts with.
static void add_text(struct sheet *sheet, const char *text)
{
    struct workbook *out = (struct workbook *)sheet;
    int length = text_fit(text, MAX_CELL_BYTES);
    AUTO(freep) char *fitted = xasprintf("%.*s%s", length, text, text[length] ? "..." : "");
    end_cell(out, worksheet_write_string(out->page, out->row, out->column, fitted,
                                         out->row ? NULL : out->heading));
}

static void add_number(struct sheet *sheet, int64_t value)
{
    struct workbook *out = (struct workbook *)sheet;
    end_cell(out,
             worksheet_write_number(out->page, out->row, out->column, (double)value, out->number));
}

static void add_time(struct sheet *sheet, int64_t time_ns)
{
    struct workbook *out = (struct workbook *)sheet;
    double days = (double)time_ns / NS_PER_DAY + DAYS_BEFORE_1970;
    end_cell(out, worksheet_write_number(out->page, out->row, out->column, days, out->time));
}

static void add_blank(struct sheet *sheet)
{
    end_cell((struct workbook *)sheet, LXW_NO_ERROR);
}

static void end_row(struct sheet *sheet)
{
    struct workbook *out = (struct workbook *)sheet;
    out->row++;
    out->column = 0;
}

static void add_page(struct workbook *out, const struct report *report, const char *name,
                     sheet_table *table, double first_width)
{
    out->page = workbook_add_worksheet(out->book, name);
    out->row = 0;
    worksheet_set_column(out->page, 0, 0, first_width, NULL);
    worksheet_set_column(out->page, 1, SHEET_FIRST_CHARTED + SERIES_MAX_CHARTED, 22, NULL);
    worksheet_freeze_panes(out->page, 1, 0);
    table(&out->sheet, report);
}

static void add_chart(struct workbook *out, const struct report *report)
{
    const struct series *series = report->series;
    lxw_row_t last_row = (lxw_row_t)series->points.count;
    lxw_chart *chart = workbook_add_chart(out->book, LXW_CHART_LINE);
    for (lxw_col_t column = report_shows_rss(report) ? SHEET_RSS : SHEET_TOTAL;
         column < (lxw_col_t)(SHEET_FIRST_CHARTED + series->charted.count); column++) {
        lxw_chart_series *line = chart_add_series(chart, NULL, NULL);
        chart_series_set_categories(line, SNAPSHOTS, 1, SHEET_TIME, last_row, SHEET_TIME);
        chart_series_set_values(line, SNAPSHOTS, 1, column, last_row, column);
        chart_series_set_name_range(line, SNAPSHOTS, 0, column);
    }

    // A title that starts with "=" would be taken for a reference.
    AUTO(freep) char *title = xasprintf("Trend of %s in %s", report_metric(report), report->title);
    chart_title_set_name(chart, title);
    chart_axis_set_num_format(chart->x_axis, "mm-dd hh:mm:ss");
    chart_axis_set_num_format(chart->y_axis, "#,##0");
    chart_legend_set_position(chart, LXW_CHART_LEGEND_BOTTOM);
    lxw_chart_options size = {.x_scale = 2.2, .y_scale = 2};
    end_cell(out, worksheet_insert_chart_opt(workbook_add_worksheet(out->book, "Chart"), 0, 0,
                                             chart, &size));
    out->column = 0;
}

static struct error *write_book(const struct report *report, const char *path)
{
    struct workbook out = {.sheet = {add_text, add_number, add_time, add_blank, end_row}};
    out.book =
        workbook_new_opt(path, &(lxw_workbook_options){.tmpdir = (char *)file_temp_folder(NULL)});
    if (!out.book)
        return error_new(ERR_OS, "cannot start a workbook");
    format_set_bold(out.heading = workbook_add_format(out.book));
    format_set_num_format(out.number = workbook_add_format(out.book), "#,##0");
    format_set_num_format(out.time = workbook_add_format(out.book), "yyyy-mm-dd hh:mm:ss");

    if (report->series) {
        add_page(&out, report, SNAPSHOTS, sheet_snapshots, 22);
        add_chart(&out, report);
        add_page(&out, report, "Growth", sheet_growth, 22);
    }
    add_page(&out, report, "Functions", sheet_functions, 60);
    add_page(&out, report, "Stacks", sheet_stacks, 22);

    end_cell(&out, workbook_close(out.book));
    if (out.failure == LXW_ERROR_WORKSHEET_INDEX_OUT_OF_RANGE)
        return error_new(ERR_UNSUPPORTED, "a sheet takes a million rows; use --top, or CSV");
    if (out.failure)
        return error_new(ERR_OS, "cannot make the workbook: %s", lxw_strerror(out.failure));
    return NULL;
}

struct error *format_write_xlsx(const struct report *report, FILE *out)
{
    // The library writes only to a path.
    AUTO(closep) int fd = memfd_create("xlsx", MFD_CLOEXEC);
    if (fd < 0)
        return error_os(errno, "cannot make the workbook");
    TRY(write_book(report, file_fd_path(fd).text));
    return error_wrap(file_copy_to_stream(fd, out), "cannot make the workbook");
}
