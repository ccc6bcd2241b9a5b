// JSON for scripts. Values are exact, in the metric's unit.
#include "base/json.h"

#include "format/format.h"
#include "profile/tally.h"

#define USUAL_STACKS 100

static void write_functions(struct json *json, const struct report *report)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) tally_functions functions = {0};
    tally_by_function(profile, report->metric, report->view == VIEW_CUM, &functions);
    json_begin(json, "functions", '[');
    for (size_t i = 0; i < report_limit(report, functions.count, 0); i++) {
        json_begin_row(json, NULL);
        json_string(json, "name", profile_text(profile, functions.items[i].name));
        json_integer(json, "flat", functions.items[i].flat);
        json_integer(json, "cum", functions.items[i].cum);
        json_string(json, "file", profile_text(profile, functions.items[i].file));
        json_end(json, '}');
    }
    json_end(json, ']');
}

static void write_stack(struct json *json, const struct profile *profile, uint32_t index)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    json_begin(json, "labels", '[');
    for (size_t i = 0; i < sample->label_count; i++) {
        AUTO(freep)
        char *label = stack_label(profile, &profile->labels.items[sample->first_label + i]);
        json_string(json, NULL, label);
    }
    json_end(json, ']');

    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(profile, sample, &frames);
    json_begin(json, "frames", '[');
    VEC_FOREACH (frame, &frames) {
        json_begin_row(json, NULL);
        json_string(json, "name", profile_text(profile, frame->name));
        json_string(json, "file", profile_text(profile, frame->file));
        json_integer(json, "line", frame->line);
        json_end(json, '}');
    }
    json_end(json, ']');
}

static void write_stacks(struct json *json, const struct report *report)
{
    AUTO(vec_freep) index_list order = {0};
    tally_by_stack(report->profile, report->metric, &order);
    json_begin(json, "stacks", '[');
    for (size_t i = 0; i < report_limit(report, order.count, 0); i++) {
        json_begin(json, NULL, '{');
        json_integer(json, "value",
                     report->profile->samples.items[order.items[i]].values[report->metric]);
        write_stack(json, report->profile, order.items[i]);
        json_end(json, '}');
    }
    json_end(json, ']');
}

static void write_series(struct json *json, const struct report *report)
{
    const struct series *series = report->series;
    json_real(json, "per_hour", series->total_per_hour);
    json_real(json, "rss_per_hour", series->rss_per_hour);
    json_begin(json, "snapshots", '[');
    VEC_FOREACH (point, &series->points) {
        json_begin_row(json, NULL);
        json_string(json, "file", point->path);
        json_real(json, "time", (double)point->time_ns / 1e9);
        if (point->rss_bytes)
            json_integer(json, "rss", point->rss_bytes);
        json_integer(json, "total", point->total);
        json_end(json, '}');
    }
    json_end(json, ']');

    json_begin(json, "growth", '[');
    for (size_t i = 0; i < report_limit(report, series->growth.count, USUAL_STACKS); i++) {
        const struct series_growth *growth = &series->growth.items[i];
        json_begin(json, NULL, '{');
        json_real(json, "per_hour", growth->per_hour);
        json_string(json, "trend", trend_describe(growth->trend));
        json_integer(json, "change", growth->change);
        json_integer(json, "value", series_last_value(series, growth->sample));
        write_stack(json, report->profile, growth->sample);
        json_end(json, '}');
    }
    json_end(json, ']');
}

struct error *format_write_json(const struct report *report, FILE *out)
{
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    json_string(&json, "metric", report_metric(report));
    json_string(&json, "unit", report_unit(report));
    json_integer(&json, "total", profile_total(report->profile, report->metric));
    if (report->is_diff)
        json_integer(&json, "base_total", report->base_totals[report->metric]);
    if (report->profile->rss_bytes)
        json_integer(&json, "rss", report->profile->rss_bytes);
    json_begin(&json, "notes", '[');
    VEC_FOREACH (note, &report->notes)
        json_string(&json, NULL, *note);
    json_end(&json, ']');

    write_functions(&json, report);
    if (report->view == VIEW_STACKS)
        write_stacks(&json, report);
    if (report->series)
        write_series(&json, report);
    json_end(&json, '}');
    return NULL;
}
