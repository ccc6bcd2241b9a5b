#include "format/report.h"

#include <math.h>

#include "profile/amount.h"
#include "profile/blame.h"
#include "profile/tally.h"

#define CHARTED_NAME_FRAMES 3

void report_free(struct report *report)
{
    if (!report)
        return;
    profile_free(report->profile);
    series_free(report->series);
    string_list_free(&report->notes);
    free(report->title);
    free(report->compared);
    free(report->base);
    free(report);
}

const char *report_metric(const struct report *report)
{
    return profile_text(report->profile, report->profile->types.items[report->metric].name);
}

const char *report_unit(const struct report *report)
{
    return profile_text(report->profile, report->profile->types.items[report->metric].unit);
}

struct units_text report_amount(const struct report *report, double value)
{
    return (report->is_diff ? amount_change : amount_text)(value, report_unit(report));
}

bool report_shows_growth(const struct report *report)
{
    return report->view == VIEW_GROWTH || (report->view == VIEW_DEFAULT && !report->is_diff &&
                                           report->series && report->series->points.count > 1);
}

bool report_shows_rss(const struct report *report)
{
    return !isnan(report->series->rss_per_hour) && strcmp(report_unit(report), "bytes") == 0;
}

size_t report_limit(const struct report *report, size_t count, size_t usual)
{
    uint64_t top = report->top == REPORT_TOP_DEFAULT ? usual : report->top;
    return top ? MIN(count, top) : count;
}

static char *series_headline(const struct report *report)
{
    const struct series *series = report->series;
    const struct series_point *first = series->points.items;
    const struct series_point *last = first + series->points.count - 1;
    const char *unit = report_unit(report);
    AUTO(freep)
    char *rss = isnan(series->rss_per_hour)
                    ? xstrdup("")
                    : xasprintf("; RSS %s to %s", units_size((double)first->rss_bytes).text,
                                units_size((double)last->rss_bytes).text);
    return xasprintf(
        "%s %s to %s%s; %s over %s", report_metric(report),
        amount_text((double)first->total, unit).text, amount_text((double)last->total, unit).text,
        rss, units_count_of((double)series->points.count, "profile").text,
        series->is_untimed ? "an unknown time" : units_time((uint64_t)series_span_ns(series)).text);
}

char *report_headline(const struct report *report)
{
    const char *metric = report_metric(report), *unit = report_unit(report);
    double total = (double)profile_total(report->profile, report->metric);
    if (report->is_diff)
        return xasprintf(
            "%s %s, from %s to %s", metric, amount_change(total, unit).text,
            amount_text((double)report->base_totals[report->metric], unit).text,
            amount_text((double)report->base_totals[report->metric] + total, unit).text);
    if (report->series && report->series->points.count > 1)
        return series_headline(report);

    size_t stacks = 0;
    VEC_FOREACH (sample, &report->profile->samples)
        stacks += sample->values[report->metric] != 0;
    return xasprintf("%s %s in %s", metric, amount_text(total, unit).text,
                     units_count_of((double)stacks, "stack").text);
}

char *report_climax(const struct report *report)
{
    const struct profile *climax = report->series ? report->series->climax : NULL;
    if (!climax)
        return NULL;
    size_t type = climax->types.count - 1;
    AUTO(vec_freep) index_list order = {0};
    tally_by_stack(climax, type, &order);
    const struct profile_sample *most = order.count ? &climax->samples.items[order.items[0]] : NULL;
    AUTO(freep) char *title = most ? blame_title(climax, most, CHARTED_NAME_FRAMES) : NULL;
    AUTO(freep)
    char *maker = most ? xasprintf(", of which %s was from %s",
                                   units_size((double)most->values[type]).text, title)
                       : xstrdup("");
    struct units_text total = units_size((double)profile_total(climax, type));
    struct units_text date = amount_date(climax->time_ns + climax->duration_ns);
    if (!climax->oom_kills)
        return xasprintf("At its peak, by %s UTC, it held %s%s.", date.text, total.text, maker);
    return xasprintf("It was killed for lack of memory at %s UTC, with an RSS of %s. It had been "
                     "recorded to hold %s%s.",
                     date.text, units_size((double)climax->rss_bytes).text, total.text, maker);
}

char *report_why_empty(const struct report *report)
{
    const struct profile *profile = report->profile;
    if (tally_magnitude(profile, report->metric) > 0 ||
        (report->series && report->series->growth.count && !report->is_diff))
        return NULL;
    if (!profile->samples.count)
        return xstrdup(report->is_filtered ? "no stack passes --focus, --ignore and --where"
                                           : "the profile holds no samples");
    if (report->is_diff)
        return xasprintf("no stack's %s differs from the base", report_metric(report));
    for (size_t type = profile->types.count; type-- > 0;) {
        if (tally_magnitude(profile, type) > 0)
            return xasprintf("%s is zero in every stack; try --metric %s", report_metric(report),
                             profile_text(profile, profile->types.items[type].name));
    }
    return xstrdup("every value in the profile is zero");
}

char *report_charted_name(const struct report *report, size_t place)
{
    uint32_t rank = report->series->charted.items[place];
    const struct profile_sample *sample =
        &report->profile->samples.items[report->series->growth.items[rank].sample];
    AUTO(freep) char *title = blame_title(report->profile, sample, CHARTED_NAME_FRAMES);
    return xasprintf("#%u %s", rank + 1, title);
}
