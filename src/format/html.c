// The page: web/ as the build joined it, and the report inside as data. Names and other small
// things are JSON. The stacks are a gzipped stream of numbers, which web/data.js reads.
#include <math.h>

#include "base/embed.h"
#include "base/gzip.h"
#include "base/json.h"
#include "format/format.h"
#include "profile/stack.h"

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

static void put_samples(byte_list *out, const struct profile *profile, struct intern *labels)
{
    size_t frames = 0;
    VEC_FOREACH (sample, &profile->samples) {
        for (size_t i = 0; i < sample->frame_count; i++)
            frames +=
                profile->locations.items[profile->frames.items[sample->first_frame + i]].line_count;
    }
    put_number(out, profile->samples.count);
    put_number(out, frames);
    VEC_FOREACH (sample, &profile->samples) {
        put_number(out, sample->frame_count);
        for (size_t i = 0; i < sample->frame_count; i++)
            put_number(out, profile->frames.items[sample->first_frame + i]);
        put_number(out, sample->label_count);
        for (size_t i = 0; i < sample->label_count; i++) {
            AUTO(freep)
            char *label = stack_label(profile, &profile->labels.items[sample->first_label + i]);
            put_number(out, intern_add(labels, label, strlen(label)));
        }
    }
    for (size_t type = 0; type < profile->types.count; type++) {
        VEC_FOREACH (sample, &profile->samples)
            put_signed(out, sample->values[type]);
    }
}

static void put_growth(byte_list *out, const struct series *series)
{
    put_number(out, series->growth.count);
    VEC_FOREACH (growth, &series->growth) {
        put_number(out, growth->sample);
        put_number(out, growth->trend);
        put_signed(out, series_is_growing(growth) ? llround(fmin(growth->per_hour, 9e18)) : 0);
        const int64_t *values = series_history(series, growth->sample);
        for (size_t key = 0; key < series->keys.count; key++)
            put_signed(out, values[key] - (key ? values[key - 1] : 0));
    }
}

static void write_base64(FILE *out, const byte_list *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->count; at += 3) {
        size_t count = MIN(bytes->count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes->items[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 0x3f] : '=', out);
    }
}

static void write_table(struct json *json, const char *key, const struct intern *table)
{
    json_begin(json, key, '[');
    for (uint32_t id = 0; id < intern_count(table); id++)
        json_string(json, NULL, intern_get(table, id, NULL));
    json_end(json, ']');
}

static void write_series(struct json *json, const struct report *report)
{
    const struct series *series = report->series;
    json_begin_row(json, "series");
    json_bool(json, "showsRss", report_shows_rss(report));
    json_begin(json, "trends", '[');
    for (enum trend trend = 0; trend <= TREND_FELL; trend++)
        json_string(json, NULL, trend_describe(trend));
    json_end(json, ']');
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

static void write_description(FILE *out, const struct report *report, const struct intern *labels)
{
    const struct profile *profile = report->profile;
    AUTO(freep) char *headline = report_headline(report);
    struct json json = {.out = out};
    json_begin_row(&json, NULL);
    json_string(&json, "title", report->title);
    json_string(&json, "headline", headline);
    json_bool(&json, "isDiff", report->is_diff);
    json_integer(&json, "metric", (int64_t)report->metric);
    json_begin(&json, "types", '[');
    VEC_FOREACH (type, &profile->types) {
        json_begin(&json, NULL, '{');
        json_string(&json, "name", profile_text(profile, type->name));
        json_string(&json, "unit", profile_text(profile, type->unit));
        json_end(&json, '}');
    }
    json_end(&json, ']');
    json_begin(&json, "notes", '[');
    VEC_FOREACH (note, &report->notes)
        json_string(&json, NULL, *note);
    json_end(&json, ']');
    write_table(&json, "strings", &profile->strings);
    write_table(&json, "labels", labels);
    if (report->series)
        write_series(&json, report);
    json_end(&json, '}');
}

struct error *format_write_html(const struct report *report, FILE *out)
{
    AUTO(intern_free) struct intern labels = {0};
    AUTO(vec_freep) byte_list numbers = {0};
    AUTO(vec_freep) byte_list packed = {0};
    put_locations(&numbers, report->profile);
    put_samples(&numbers, report->profile, &labels);
    if (report->series)
        put_growth(&numbers, report->series);
    TRY(gzip_pack(numbers.items, numbers.count, &packed));

    const unsigned char *mark =
        memmem(html_page, (size_t)(html_page_end - html_page), DATA_MARK, strlen(DATA_MARK));
    fwrite(html_page, 1, (size_t)(mark - html_page), out);
    fputs("<script id=\"description\" type=\"application/json\">", out);
    write_description(out, report, &labels);
    fputs("</script>\n<script id=\"numbers\" type=\"text/plain\">", out);
    write_base64(out, &packed);
    fputs("</script>", out);
    mark += strlen(DATA_MARK);
    fwrite(mark, 1, (size_t)(html_page_end - mark), out);
    return NULL;
}
