// The page: web/ as the build joined it, and the report inside as data. Names and other small
// things are JSON. The stacks are a gzipped stream of numbers, which web/data.js reads.
#include "format/html.h"

#include <math.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/embed.h"
#include "base/json.h"
#include "base/stream/gzip.h"
#include "format/format.h"
#include "profile/blame.h"

#define POLICY_MARK "default-src 'none';"
#define DATA_MARK "<!-- report -->"

EMBED(html_page, "generated/page.html");

static void put_number(byte_list *out, uint64_t number)
{
    VEC_RESERVE(out, 10);
    for (; number >= 0x80; number >>= 7)
        out->items[out->count++] = (uint8_t)(number | 0x80);
    out->items[out->count++] = (uint8_t)number;
}

// The sign is the lowest bit of the first byte, apart from the rest, which a script can then add up
// in floating point.
static void put_signed(byte_list *out, int64_t value)
{
    uint64_t size = (uint64_t)llabs(value);
    VEC_PUSH(out, (uint8_t)((size >= 0x40) << 7 | (size & 0x3f) << 1 | (value < 0)));
    if (size >= 0x40)
        put_number(out, size >> 6);
}

static void put_locations(byte_list *out, const struct profile *profile)
{
    put_number(out, profile->locations.count);
    VEC_FOREACH (location, &profile->locations) {
        bool mapped = location->mapping != PROFILE_NO_MAPPING;
        put_number(out, mapped ? profile->mappings.items[location->mapping].path : 0);
        put_number(out, location->line_count);
        for (size_t i = 0; i < location->line_count; i++) {
            const struct profile_line *line = &profile->lines.items[location->first_line + i];
            put_number(out, profile_function(profile, line->function)->name);
            put_number(out, profile_function(profile, line->function)->file);
            put_number(out, (uint32_t)line->line);
        }
    }
}

/** A location has few callers, so a frame is given by its place among those of the frame before. */
struct callers {
    struct intmap places; // from 1, by the two locations
    uint32_t *counts;     // by location plus one; the first is for the innermost frames
};

// A caller that is new is a zero, then its location.
static void put_frames(byte_list *out, struct callers *callers, const uint32_t *frames,
                       size_t count)
{
    put_number(out, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t callee = i ? frames[i - 1] + 1ULL : 0;
        uint32_t *place = intmap_insert(&callers->places, (callee << 32 | frames[i]) + 1, NULL);
        put_number(out, *place);
        if (!*place) {
            *place = ++callers->counts[callee];
            put_number(out, frames[i]);
        }
    }
}

static int compare_from_root(const void *left, const void *right, void *context)
{
    const struct profile *profile = context;
    const struct profile_sample *a = &profile->samples.items[*(const uint32_t *)left];
    const struct profile_sample *b = &profile->samples.items[*(const uint32_t *)right];
    const uint32_t *a_end = profile->frames.items + a->first_frame + a->frame_count;
    const uint32_t *b_end = profile->frames.items + b->first_frame + b->frame_count;
    for (ptrdiff_t depth = 1; depth <= MIN(a->frame_count, b->frame_count); depth++) {
        if (a_end[-depth] != b_end[-depth])
            return COMPARE(a_end[-depth], b_end[-depth]);
    }
    return a->frame_count != b->frame_count ? COMPARE(a->frame_count, b->frame_count)
                                            : COMPARE(a, b);
}

static void put_stacks(byte_list *out, const struct profile *profile, const index_list *order)
{
    AUTO(freep) uint32_t *counts = xcalloc(profile->locations.count + 1, sizeof(*counts));
    struct callers callers = {INTMAP_OF(uint32_t), counts};
    AUTO(vec_freep) byte_list stacks = {0};
    size_t lines = 0;
    VEC_FOREACH (index, order) {
        const struct profile_sample *sample = &profile->samples.items[*index];
        const uint32_t *frames = profile->frames.items + sample->first_frame;
        put_frames(&stacks, &callers, frames, sample->frame_count);
        for (size_t i = 0; i < sample->frame_count; i++)
            lines += profile->locations.items[frames[i]].line_count;
    }
    intmap_clear(&callers.places);

    put_number(out, order->count);
    put_number(out, lines);
    for (size_t i = 0; i <= profile->locations.count; i++)
        put_number(out, counts[i]);
    VEC_APPEND(out, stacks.items, stacks.count);
}

static void put_labels(byte_list *out, const struct profile *profile, const index_list *order,
                       struct intern *labels)
{
    VEC_FOREACH (index, order) {
        const struct profile_sample *sample = &profile->samples.items[*index];
        put_number(out, sample->label_count);
        for (size_t i = 0; i < sample->label_count; i++) {
            AUTO(freep)
            char *label = stack_label(profile, &profile->labels.items[sample->first_label + i]);
            put_number(out, intern_add(labels, label, strlen(label)));
        }
    }
}

// The place of the user's own frame in each stack.
static void put_blame(byte_list *out, const struct profile *profile, const index_list *order)
{
    AUTO(vec_freep) stack_frames frames = {0};
    VEC_FOREACH (index, order) {
        stack_expand(profile, &profile->samples.items[*index], &frames);
        put_number(out, blame_find(profile, &frames));
    }
}

static const struct series *series_of(const struct report *report, size_t type)
{
    if (!report->series || type == report->metric)
        return report->series;
    const char *name = profile_text(report->profile, report->profile->types.items[type].name);
    VEC_FOREACH (other, &report->series->others) {
        if (strcmp((*other)->metric, name) == 0)
            return *other;
    }
    return NULL;
}

// Its length comes first, so that the page reads it only if that type is chosen.
static void put_growth(byte_list *out, const struct series *series, const index_list *order)
{
    AUTO(freep) uint32_t *places = xcalloc(order->count + 1, sizeof(*places));
    for (uint32_t place = 0; place < order->count; place++)
        places[order->items[place]] = place;

    AUTO(vec_freep) byte_list part = {0};
    put_number(&part, series->growth.count);
    VEC_FOREACH (growth, &series->growth) {
        put_number(&part, places[growth->sample]);
        put_number(&part, growth->trend);
        put_signed(&part, series_is_growing(growth) && !isnan(growth->per_hour)
                              ? llround(fmin(growth->per_hour, 9e18))
                              : 0);
        const int64_t *values = series_history(series, growth->sample);
        for (size_t key = 0; key < series->keys.count; key++)
            put_signed(&part, values[key] - (key ? values[key - 1] : 0));
    }
    put_number(out, part.count);
    VEC_APPEND(out, part.items, part.count);
}

// Stacks that share a box of the flame graph lie together, which the page lays out much faster.
static void put_report(byte_list *out, const struct report *report, struct intern *labels)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) index_list order = {0};
    for (uint32_t i = 0; i < profile->samples.count; i++)
        VEC_PUSH(&order, i);
    VEC_SORT_WITH(&order, compare_from_root, report->profile);

    put_locations(out, profile);
    put_stacks(out, profile, &order);
    put_labels(out, profile, &order, labels);
    put_blame(out, profile, &order);
    for (size_t type = 0; type < profile->types.count; type++) {
        VEC_FOREACH (index, &order)
            put_signed(out, profile->samples.items[*index].values[type]);
        if (series_of(report, type))
            put_growth(out, series_of(report, type), &order);
    }
}

static void write_table(struct json *json, const char *key, const struct intern *table)
{
    json_begin(json, key, '[');
    for (uint32_t id = 0; id < intern_count(table); id++)
        json_string(json, NULL, intern_get(table, id, NULL));
    json_end(json, ']');
}

static void write_series(struct json *json, const struct series *series)
{
    json_begin_row(json, "series");
    json_bool(json, "isTimed", !series->is_untimed);
    const struct series_point *first = series->points.items;
    bool is_one_run = first->run_ns == first[series->points.count - 1].run_ns;
    json_bool(json, "countsOn", first->run_ns && (is_one_run || series->runs > 1));
    json_begin(json, "charted", '[');
    VEC_FOREACH (rank, &series->charted)
        json_integer(json, NULL, *rank);
    json_end(json, ']');

    json_begin(json, "keys", '[');
    VEC_FOREACH (key, &series->keys) {
        json_begin(json, NULL, '{');
        json_integer(json, "point", key->point);
        json_integer(json, "previous", key->previous == SERIES_NO_KEY ? -1 : (int)key->previous);
        json_end(json, '}');
    }
    json_end(json, ']');

    json_begin(json, "points", '[');
    VEC_FOREACH (point, &series->points) {
        json_begin(json, NULL, '{');
        json_integer(json, "ms", point->time_ns / 1000000);
        if (series->runs > 1 && point > first && point->run_ns != point[-1].run_ns)
            json_bool(json, "isRestart", true);
        json_integer(json, "rss", point->rss_bytes);
        json_integer(json, "total", point->total);
        json_begin(json, "charted", '[');
        for (size_t place = 0; place < series->charted.count; place++)
            json_integer(json, NULL, point->charted[place]);
        json_end(json, ']');
        json_end(json, '}');
    }
    json_end(json, ']');
    json_end(json, '}');
}

// How long the values were gathered for, or 0.
static int64_t span_ns(const struct profile *profile)
{
    return profile->duration_ns || !profile->run_ns ? profile->duration_ns
                                                    : profile->time_ns - profile->run_ns;
}

static void write_description(FILE *out, const struct report *report, const struct intern *labels)
{
    const struct profile *profile = report->profile;
    struct json json = {.out = out};
    json_begin_row(&json, NULL);
    json_string(&json, "title", report->title);
    json_string(&json, "compared", report->compared ?: "");
    json_string(&json, "base", report->base ?: "");
    json_integer(&json, "spanMs", span_ns(profile) / (int64_t)NS_PER_MS);
    json_integer(&json, "metric", (int64_t)report->metric);
    json_begin(&json, "types", '[');
    for (size_t type = 0; type < profile->types.count; type++) {
        json_begin(&json, NULL, '{');
        json_string(&json, "name", profile_text(profile, profile->types.items[type].name));
        json_string(&json, "unit", profile_text(profile, profile->types.items[type].unit));
        json_integer(&json, "baseTotal", report->base_totals[type]);
        if (series_of(report, type))
            write_series(&json, series_of(report, type));
        json_end(&json, '}');
    }
    json_end(&json, ']');
    json_begin(&json, "trends", '[');
    for (enum trend trend = 0; trend <= TREND_ENDED; trend++)
        json_string(&json, NULL, trend_describe(trend));
    json_end(&json, ']');
    json_begin(&json, "notes", '[');
    VEC_FOREACH (note, &report->notes)
        json_string(&json, NULL, *note);
    json_end(&json, ']');
    write_table(&json, "strings", &profile->strings);
    write_table(&json, "labels", labels);
    json_end(&json, '}');
}

// Writes the page from *@at to the end of @mark.
static void write_through(FILE *out, const unsigned char **at, const char *mark)
{
    const unsigned char *found = memmem(*at, (size_t)(html_page_end - *at), mark, strlen(mark));
    fwrite(*at, 1, (size_t)(found - *at) + strlen(mark), out);
    *at = found + strlen(mark);
}

struct error *html_write(const struct report *report, struct html_extras extras, FILE *out)
{
    AUTO(intern_free) struct intern labels = {0};
    AUTO(vec_freep) byte_list numbers = {0};
    AUTO(vec_freep) byte_list packed = {0};
    put_report(&numbers, report, &labels);
    TRY(gzip_pack(numbers.items, numbers.count, &packed));
    AUTO(freep) char *encoded = base64_encode(packed.items, packed.count);

    const unsigned char *at = html_page;
    write_through(out, &at, POLICY_MARK);
    fputs(extras.live ? " connect-src 'self';" : "", out);
    write_through(out, &at, DATA_MARK);
    fputs("<script id=\"description\" type=\"application/json\">", out);
    write_description(out, report, &labels);
    fprintf(out, "</script>\n<script id=\"numbers\" type=\"text/plain\">%s</script>", encoded);
    if (extras.live)
        fprintf(out, "\n<script id=\"server\" type=\"application/json\">%s</script>", extras.live);
    if (extras.why)
        fprintf(out, "\n<script id=\"why\" type=\"application/json\">%s</script>", extras.why);
    fwrite(at, 1, (size_t)(html_page_end - at), out);
    return NULL;
}

struct error *format_write_html(const struct report *report, FILE *out)
{
    return html_write(report, (struct html_extras){0}, out);
}
