// Tables and stacks for a terminal or a ticket.
#include <math.h>

#include "format/format.h"
#include "profile/amount.h"
#include "profile/blame.h"
#include "profile/merge.h"
#include "profile/tally.h"

#define USUAL_FUNCTIONS 20
#define USUAL_STACKS 10
#define STACKS_AFTER_TABLE 3
#define NAME_COLUMNS 44
#define LEAK_TITLE_FRAMES 3

static void print_rest(FILE *out, size_t shown, size_t count, const char *noun)
{
    if (shown < count)
        fprintf(out, "\nAnd %s; --top 0 shows all.\n",
                units_count_of((double)(count - shown), noun).text);
}

static void print_functions(FILE *out, const struct report *report, bool by_cum)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) tally_functions functions = {0};
    tally_by_function(profile, report->metric, by_cum, &functions);
    double percent = 100 / fmax(tally_magnitude(profile, report->metric), 1);
    size_t shown = report_limit(report, functions.count, USUAL_FUNCTIONS);

    fprintf(out, "\n%12s %7s %12s %7s  %s\n", "flat", "flat%", "cum", "cum%", "function");
    for (size_t i = 0; i < shown; i++) {
        const struct tally_function *function = &functions.items[i];
        double flat = (double)function->flat, cum = (double)function->cum;
        fprintf(out, "%12s %6.1f%% %12s %6.1f%%  %s\n", report_amount(report, flat).text,
                flat * percent, report_amount(report, cum).text, cum * percent,
                profile_text(profile, function->name));
    }
    print_rest(out, shown, functions.count, "more function");
}

static void print_stack(FILE *out, const struct profile *profile, uint32_t index)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    AUTO(freep) char *labels = stack_labels(profile, sample);
    if (*labels)
        fprintf(out, "    %s\n", labels);

    AUTO(vec_freep) stack_frames frames = {0};
    size_t own = blame_expand(profile, sample, &frames);
    for (const struct stack_frame *frame = frames.items + own; frame < frames.items + frames.count;
         frame++) {
        AUTO(freep) char *place = stack_place(profile, frame);
        fprintf(out, "      %-*s%s%s\n", *place ? NAME_COLUMNS : 0,
                profile_text(profile, frame->name), *place ? "  " : "", place);
    }
}

static void print_stacks(FILE *out, const struct report *report, size_t most)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) index_list order = {0};
    tally_by_stack(profile, report->metric, &order);
    double percent = 100 / fmax(tally_magnitude(profile, report->metric), 1);
    size_t shown = most ? MIN(most, order.count) : report_limit(report, order.count, USUAL_STACKS);

    for (size_t i = 0; i < shown; i++) {
        double value = (double)profile->samples.items[order.items[i]].values[report->metric];
        fprintf(out, "\n#%-2zu %s (%.1f%%)\n", i + 1, report_amount(report, value).text,
                value * percent);
        print_stack(out, profile, order.items[i]);
    }
    if (!most)
        print_rest(out, shown, order.count, "more stack");
    else if (shown < order.count)
        fprintf(out, "\nAnd %s; see --view stacks.\n",
                units_count_of((double)(order.count - shown), "more stack").text);
}

static void print_rates(FILE *out, const struct series *series, const char *unit)
{
    fprintf(out, "Overall %s an hour", amount_change(series->total_per_hour, unit).text);
    if (!isnan(series->rss_per_hour))
        fprintf(out, "; RSS %s an hour", amount_change(series->rss_per_hour, "bytes").text);
    fprintf(out, "; from %s UTC\n", amount_date(series->points.items[0].time_ns).text);
}

static void print_largest_leak(FILE *out, const struct report *report)
{
    const struct profile *profile = report->profile;
    const struct profile_sample *largest = NULL;
    VEC_FOREACH (sample, &profile->samples) {
        if (stack_is_lost(profile, sample) &&
            sample->values[report->metric] > (largest ? largest->values[report->metric] : 0))
            largest = sample;
    }
    if (!largest || report->is_diff)
        return;
    AUTO(freep) char *title = blame_title(profile, largest, LEAK_TITLE_FRAMES);
    fprintf(out, "Largest leak: %s, from %s.\n",
            report_amount(report, (double)largest->values[report->metric]).text, title);
}

static void print_suspect(FILE *out, const struct report *report)
{
    const struct series *series = report->series;
    const struct profile *profile = report->profile;
    if ((int)report->metric != profile_find_type(profile, "inuse_space") || report->is_filtered ||
        isnan(series->rss_change) || !series->growth.count ||
        !series_is_growing(series->growth.items))
        return;
    VEC_FOREACH (growth, &series->growth) {
        if (!series_is_net_growth(series, profile, growth))
            continue;
        AUTO(freep) char *title = blame_title(profile, &profile->samples.items[growth->sample], 1);
        fprintf(out, "Likeliest leak: #%td, %s.\n", growth - series->growth.items + 1, title);
        return;
    }
    fputs("No stack grew as RSS did, so their blocks may only replace older ones.\n", out);
}

static void print_growth(FILE *out, const struct report *report)
{
    const struct series *series = report->series;
    const char *unit = report_unit(report);
    if (!series->is_untimed)
        print_rates(out, series, unit);
    print_suspect(out, report);

    size_t shown = report_limit(report, series->growth.count, USUAL_STACKS / 2);
    for (size_t i = 0; i < shown; i++) {
        const struct series_growth *growth = &series->growth.items[i];
        int64_t last = series_last_value(series, growth->sample);
        fprintf(out, "\n#%-2zu ", i + 1);
        if (series_is_growing(growth) && !series->is_untimed)
            fprintf(out, "%s an hour; ", amount_change(growth->per_hour, unit).text);
        fprintf(out, "%s; %s in all, to %s\n", trend_describe(growth->trend),
                amount_change((double)growth->change, unit).text,
                amount_text((double)last, unit).text);
        print_stack(out, report->profile, growth->sample);
    }
    print_rest(out, shown, series->growth.count, "more stack");
}

// Stacks that differ only inside libraries are one.
static struct error *print_tables(FILE *out, const struct report *whole)
{
    AUTO(profile_freep) struct profile *cut = blame_cut(whole->profile);
    AUTO(merger_free) struct merger merger = {0};
    TRY(merger_add(&merger, cut, 1));
    AUTO(profile_freep) struct profile *grouped = merger_finish(&merger);
    struct report report = *whole;
    report.profile = grouped;
    if (report.view == VIEW_STACKS) {
        print_stacks(out, &report, 0);
        return NULL;
    }
    print_functions(out, &report, report.view == VIEW_CUM);
    if (report.view == VIEW_DEFAULT)
        print_stacks(out, &report, STACKS_AFTER_TABLE);
    return NULL;
}

struct error *format_write_text(const struct report *report, FILE *out)
{
    AUTO(freep) char *headline = report_headline(report);
    AUTO(freep) char *why_empty = report_why_empty(report);
    AUTO(freep) char *climax = report_climax(report);
    fprintf(out, "%s: %s%s%s\n", report->title, climax ?: "", climax ? "\n" : "", headline);
    print_largest_leak(out, report);

    if (why_empty)
        fprintf(out, "Nothing to show: %s.\n", why_empty);
    else if (report_shows_growth(report))
        print_growth(out, report);
    else
        TRY(print_tables(out, report));

    VEC_FOREACH (note, &report->notes)
        fprintf(out, "%s%s\n", note == report->notes.items ? "\n" : "", *note);
    return NULL;
}
