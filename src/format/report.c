#include "format/report.h"

#include <math.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "format/folder.h"
#include "profile/amount.h"
#include "profile/tally.h"

#define CHARTED_NAME_FRAMES 3
#define KERNEL_NAME_BYTES 15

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

static void add_note(struct report *report, const char *topic, const char *text)
{
    if (!text)
        return;
    AUTO(freep) char *clean = text_sanitize(text);
    string_list_add(&report->notes, "%s: %s", topic, clean);
}

static const char *find_subject(const struct profile *profile, const struct report_request *request)
{
    VEC_FOREACH (comment, &profile->comments) {
        if (text_starts_with(profile_text(profile, *comment), PROFILE_PROCESS_COMMENT))
            return profile_text(profile, *comment) + strlen(PROFILE_PROCESS_COMMENT);
    }
    if (profile->mappings.count && profile->mappings.items[0].path)
        return file_base_name(profile_text(profile, profile->mappings.items[0].path));
    bool has_path = request->paths.count && strcmp(request->paths.items[0], "-") != 0;
    return has_path ? request->paths.items[0] : "profile";
}

// The kernel keeps only the start of a process's name, and the program's file has the rest.
static char *make_title(const struct profile *profile, const char *subject)
{
    const char *program = file_base_name(
        profile_text(profile, profile->mappings.count ? profile->mappings.items[0].path : 0));
    if (strlen(program) > KERNEL_NAME_BYTES && strncmp(subject, program, KERNEL_NAME_BYTES) == 0 &&
        text_starts_with(subject + KERNEL_NAME_BYTES, " (PID "))
        return xasprintf("%s%s", program, subject + KERNEL_NAME_BYTES);
    return text_sanitize(subject);
}

static void describe(struct report *report, const struct report_request *request)
{
    const struct profile *profile = report->profile;
    report->title = make_title(profile, find_subject(profile, request));
    report->view = request->view;
    report->top = request->top;
    report->is_filtered = request->focus || request->ignore;

    add_note(report, "Base", request->base);
    add_note(report, "Focus", request->focus);
    add_note(report, "Ignore", request->ignore);
    if (report->series && report->series->runs > 1)
        string_list_add(
            &report->notes,
            "Runs: %zu recordings, each counting from zero; growth is measured within each",
            report->series->runs);
    VEC_FOREACH (comment, &profile->comments) {
        if (!text_starts_with(profile_text(profile, *comment), PROFILE_PROCESS_COMMENT))
            string_list_add(&report->notes, "%s", profile_text(profile, *comment));
    }
}

static char *name_inputs(const struct report_request *request)
{
    if (request->paths.count > 1)
        return xasprintf("the sum of %zu files", request->paths.count);
    return text_sanitize(request->paths.count ? request->paths.items[0] : "the recording");
}

static struct error *finish(struct source *source, const char *metric, struct report *report)
{
    const char *base_path = source->request->base;
    AUTO(profile_freep) struct profile *base = NULL;
    if (base_path) {
        TRY(source_read(source, base_path, &base, NULL));
        TRY(error_wrap(merger_add(&source->merger, base, -1), "cannot take '%s' as the base",
                       base_path));
    }
    report->profile = merger_finish(&source->merger);
    TRY(error_wrap(source_find_metric(report->profile, metric, &report->metric),
                   "cannot show the profile"));
    report->profile->default_type = report->profile->types.items[report->metric].name;
    if (base) {
        report->is_diff = true;
        const struct profile *profile = report->profile;
        for (size_t i = 0; i < profile->types.count; i++) {
            int type = profile_find_type(base, profile_text(profile, profile->types.items[i].name));
            report->base_totals[i] = profile_total(base, (size_t)type);
        }
        report->base = text_sanitize(base_path);
        report->compared = name_inputs(source->request);
    }
    add_note(report, "Warning", source->mixture);
    describe(report, source->request);
    return NULL;
}

static bool is_folder(const char *path)
{
    struct stat info;
    return strcmp(path, "-") != 0 && stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static struct error *add_files(struct source *source)
{
    const struct report_request *request = source->request;
    VEC_FOREACH (path, &request->paths) {
        if (is_folder(*path))
            return error_new(ERR_USAGE, "'%s' is a folder, which is a series; name it alone",
                             *path);
        AUTO(profile_freep) struct profile *profile = NULL;
        TRY(source_read(source, *path, &profile, NULL));
        TRY(error_wrap(merger_add(&source->merger, profile, 1), "cannot merge '%s'", *path));
    }
    return NULL;
}

struct error *report_load(const struct report_request *request, string_list *warnings,
                          struct report **ret)
{
    if (!request->paths.count)
        return error_new(ERR_USAGE, "name a profile, a folder of them, or - for standard input");
    bool is_series =
        request->is_series || (request->paths.count == 1 && is_folder(request->paths.items[0]));
    if (request->view == VIEW_GROWTH && !is_series)
        return error_new(ERR_USAGE, "growth is of a series; name a folder, or compare with --base");

    AUTO(source_close) struct source source = {0};
    AUTO(report_freep) struct report *report = xzalloc(sizeof(*report));
    AUTO(freep) char *metric = NULL;
    TRY(source_open(&source, request, warnings));
    source.merger.keeps_detail = request->keeps_detail && !request->base && !is_series;
    TRY(is_series ? folder_read(&source, request->paths.items[0], &report->series, &metric)
                  : add_files(&source));
    TRY(finish(&source, metric ? metric : request->metric, report));
    *ret = TAKE(report);
    return NULL;
}

struct error *report_of_profile(const struct report_request *request, const struct profile *profile,
                                string_list *warnings, struct report **ret)
{
    AUTO(source_close) struct source source = {0};
    AUTO(report_freep) struct report *report = xzalloc(sizeof(*report));
    TRY(source_open(&source, request, warnings));
    source.merger.keeps_detail = request->keeps_detail && !request->base;
    TRY(merger_add(&source.merger, profile, 1));
    TRY(finish(&source, request->metric, report));
    filter_samples(report->profile, source.focus, source.ignore);
    *ret = TAKE(report);
    return NULL;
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
        rss, units_count_of((double)series->points.count, "snapshot").text,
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

char *report_why_empty(const struct report *report)
{
    const struct profile *profile = report->profile;
    if (tally_magnitude(profile, report->metric) > 0 ||
        (report->series && report->series->growth.count && !report->is_diff))
        return NULL;
    if (!profile->samples.count)
        return xstrdup(report->is_filtered ? "no stack passes --focus and --ignore"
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
    AUTO(freep) char *title = stack_title(report->profile, sample, CHARTED_NAME_FRAMES);
    return xasprintf("#%u %s", rank + 1, title);
}
