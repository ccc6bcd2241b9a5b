#include "cli/analyses/strings_print.h"

#include <inttypes.h>

#include "analysis/strings/fold.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/table_print.h"
#include "cli/terminal.h"
#include "format/pprof.h"
#include "symbol/locations.h"

#define WIDE_COLUMNS 72   // of a terminal that has room for all the numbers
#define PROFILE_BYTES 200 // of a string that names a frame

static bool has_blocks(const struct strings_result *result)
{
    return result->source->spans_are_blocks;
}

static void print_table(FILE *out, const struct strings_result *result, const struct table *table)
{
    const struct strings_table *counted = table->part;
    if (!table->row_count)
        fprintf(out, "\nNo %s %s.\n", table->row_name,
                table->is_growth ? "became more common" : "was found");
    table_print_text(out, table, !result->options.top);
    if (counted->count && counted->total_count > counted->count && !counted->doubt)
        fprintf(out, "%*sand %s more\n", (int)table_text_column(table), "",
                units_count((double)(counted->total_count - counted->count)).text);
}

static void print_text(FILE *out, const struct strings_result *result, const struct image *base,
                       const struct table tables[2])
{
    fprintf(out, "Strings of %" PRIu64 " characters or more in %s of ", result->options.min_length,
            units_size((double)result->scanned_bytes).text);
    output_print_text(out, result->source->image->title, SIZE_MAX);
    if (base) {
        fputs(", added since ", out);
        output_print_text(out, base->title, SIZE_MAX);
    }
    fputc('\n', out);
    print_table(out, result, &tables[0]);
    print_table(out, result, &tables[1]);
}

static void print_json(FILE *out, const struct strings_result *result, const struct image *base,
                       const struct table tables[2])
{
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    table_print_json(&json, &tables[0]);
    table_print_json(&json, &tables[1]);
    json_integer(&json, "scanned_bytes", (int64_t)result->scanned_bytes);
    json_bool(&json, "approximate", result->strings.doubt || result->patterns.doubt);
    output_json_warnings(&json, result->source->image, base);
    json_end(&json, '}');
}

struct pattern_node {
    uint32_t location;
    size_t sample;
};

static uint64_t key_of(const char *text)
{
    return fold_key((const uint8_t *)text, strnlen(text, FOLD_MAX_BYTES), 0);
}

// A string's caller is its pattern, which keeps for itself only what its strings do not show.
static void add_string(struct profile *profile, const struct strings_row *row,
                       const struct intmap *patterns)
{
    uint64_t key = key_of(row->text);
    const struct pattern_node *pattern = key ? intmap_find(patterns, key) : NULL;

    AUTO(freep) char *name = xasprintf("\"%.*s\"", text_fit(row->text, PROFILE_BYTES), row->text);
    uint32_t location = locations_add_marker(profile, name);
    profile_add_sample(profile, row->values);
    profile_add_frame(profile, location);
    if (!pattern)
        return;
    profile_add_frame(profile, pattern->location);
    int64_t *rest = profile->samples.items[pattern->sample].values;
    for (size_t i = 0; i < profile->types.count; i++)
        rest[i] = MAX(rest[i] - row->values[i], 0);
}

static struct error *print_pprof(FILE *out, const struct strings_result *result)
{
    AUTO(profile_freep) struct profile *profile = profile_new();
    VEC_PUSH(&profile->types, profile_type_of(profile, "strings", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "text", "bytes"));
    if (has_blocks(result))
        VEC_PUSH(&profile->types, profile_type_of(profile, "blocks", "bytes"));
    VEC_FOREACH (warning, &result->source->image->warnings)
        VEC_PUSH(&profile->comments, profile_intern(profile, *warning));

    AUTO(intmap_clear) struct intmap patterns = INTMAP_OF(struct pattern_node);
    for (size_t i = 0; i < result->patterns.count; i++) {
        AUTO(strings_row_free)
        struct strings_row row = strings_read_row(result, &result->patterns, i, 0);
        row.text[text_fit(row.text, PROFILE_BYTES)] = '\0';
        struct pattern_node *node = intmap_insert(&patterns, MAX(key_of(row.example), 1), NULL);
        *node =
            (struct pattern_node){locations_add_marker(profile, row.text), profile->samples.count};
        profile_add_sample(profile, row.values);
        profile_add_frame(profile, node->location);
    }
    for (size_t i = 0; i < result->strings.count; i++) {
        AUTO(strings_row_free)
        struct strings_row row = strings_read_row(result, &result->strings, i, FOLD_MAX_BYTES);
        add_string(profile, &row, &patterns);
    }

    return pprof_print(profile, out);
}

struct error *strings_print(FILE *out, enum output_format format,
                            const struct strings_result *result, const struct image *base)
{
    if (format == OUTPUT_PPROF)
        return print_pprof(out, result);
    struct table tables[] = {strings_as_table(result, &result->strings, base),
                             strings_as_table(result, &result->patterns, base)};
    for (size_t i = 0; terminal_columns(out) < WIDE_COLUMNS && i < ARRAY_SIZE(tables); i++)
        tables[i].columns[STRINGS_FREED_COLUMN].title = NULL;
    if (format == OUTPUT_JSON)
        print_json(out, result, base, tables);
    else if (format == OUTPUT_CSV)
        table_print_csv(out, "kind", tables, ARRAY_SIZE(tables));
    else
        print_text(out, result, base, tables);
    return NULL;
}
