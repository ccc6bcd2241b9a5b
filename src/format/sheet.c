#include "format/sheet.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "profile/tally.h"

static void add_heading(struct sheet *sheet, const struct report *report, const char *name)
{
    AUTO(freep) char *heading = xasprintf("%s (%s)", name, report_unit(report));
    sheet->text(sheet, heading);
}

static void end_with_stack(struct sheet *sheet, const struct profile *profile, uint32_t index)
{
    AUTO(freep) char *labels = stack_labels(profile, &profile->samples.items[index]);
    AUTO(freep) char *frames = stack_title(profile, &profile->samples.items[index], SIZE_MAX);
    sheet->text(sheet, labels);
    sheet->text(sheet, frames);
    sheet->end_row(sheet);
}

static void end_with_texts(struct sheet *sheet, const char *first, const char *second)
{
    sheet->text(sheet, first);
    if (second)
        sheet->text(sheet, second);
    sheet->end_row(sheet);
}

void sheet_functions(struct sheet *sheet, const struct report *report)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) tally_functions functions = {0};
    tally_by_function(profile, report->metric, report->view == VIEW_CUM, &functions);

    sheet->text(sheet, "name");
    sheet->text(sheet, "flat");
    end_with_texts(sheet, "cum", "file");
    for (size_t i = 0; i < report_limit(report, functions.count, 0); i++) {
        sheet->text(sheet, profile_text(profile, functions.items[i].name));
        sheet->number(sheet, functions.items[i].flat);
        sheet->number(sheet, functions.items[i].cum);
        end_with_texts(sheet, profile_text(profile, functions.items[i].file), NULL);
    }
}

void sheet_stacks(struct sheet *sheet, const struct report *report)
{
    AUTO(vec_freep) index_list order = {0};
    tally_by_stack(report->profile, report->metric, &order);

    add_heading(sheet, report, report_metric(report));
    end_with_texts(sheet, "labels", "stack");
    for (size_t i = 0; i < report_limit(report, order.count, 0); i++) {
        sheet->number(sheet, report->profile->samples.items[order.items[i]].values[report->metric]);
        end_with_stack(sheet, report->profile, order.items[i]);
    }
}

void sheet_snapshots(struct sheet *sheet, const struct report *report)
{
    const struct series *series = report->series;
    sheet->text(sheet, "time (UTC)");
    sheet->text(sheet, "RSS (bytes)");
    add_heading(sheet, report, report_metric(report));
    for (size_t place = 0; place < series->charted.count; place++) {
        AUTO(freep) char *name = report_charted_name(report, place);
        sheet->text(sheet, name);
    }
    end_with_texts(sheet, "file", NULL);

    VEC_FOREACH (point, &series->points) {
        sheet->time(sheet, point->time_ns);
        if (point->rss_bytes)
            sheet->number(sheet, point->rss_bytes);
        else
            sheet->blank(sheet);
        sheet->number(sheet, point->total);
        for (size_t place = 0; place < series->charted.count; place++)
            sheet->number(sheet, point->charted[place]);
        AUTO(freep) char *name = text_sanitize(file_base_name(point->path));
        end_with_texts(sheet, name, NULL);
    }
}

void sheet_growth(struct sheet *sheet, const struct report *report)
{
    const struct series *series = report->series;
    add_heading(sheet, report, "an hour");
    add_heading(sheet, report, "in all");
    add_heading(sheet, report, "at the end");
    sheet->text(sheet, "trend");
    end_with_texts(sheet, "labels", "stack");
    for (size_t i = 0; i < report_limit(report, series->growth.count, 0); i++) {
        const struct series_growth *growth = &series->growth.items[i];
        if (isnan(growth->per_hour))
            sheet->blank(sheet);
        else
            sheet->number(sheet, llround(fmax(fmin(growth->per_hour, 9e18), -9e18)));
        sheet->number(sheet, growth->change);
        sheet->number(sheet, series_last_value(series, growth->sample));
        sheet->text(sheet, trend_describe(growth->trend));
        end_with_stack(sheet, report->profile, growth->sample);
    }
}
