#include "cli/analyses/strings_print.h"

#include <inttypes.h>

#include "analysis/strings/fold.h"
#include "base/csv.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/terminal.h"
#include "format/pprof.h"
#include "symbol/locations.h"

#define SHOWN_BYTES 100   // of a string in a table
#define PROFILE_BYTES 200 // of one that names a frame
#define EXAMPLE_LEAD "    e.g. "

static bool has_blocks(const struct strings_result *result)
{
    return result->source->mmaps_are_blocks;
}

static size_t numbers_columns(const struct strings_result *result)
{
    return has_blocks(result) ? 36 : 24;
}

static void print_table(FILE *out, const struct strings_result *result,
                        const struct strings_table *table, bool is_growth)
{
    const char *noun = table->is_patterns ? "pattern" : "string";
    if (!table->count) {
        fprintf(out, "\nNo %s %s.\n", noun, is_growth ? "became more common" : "was found");
        return;
    }
    fprintf(out, "\n%12s %11s%s  %s\n", "Count", "Bytes", has_blocks(result) ? "   In blocks" : "",
            table->is_patterns ? "Pattern" : "String");
    for (size_t i = 0; i < table->count && !ferror(out); i++) {
        AUTO(strings_row_free)
        struct strings_row row = strings_read_row(
            result, table, i, result->options.top ? SHOWN_BYTES + 4 : STRINGS_MAX_TEXT_BYTES);
        size_t shown_bytes = result->options.top ? SHOWN_BYTES : SIZE_MAX;
        fprintf(out, "%12s %11s", output_amount(row.values[COUNTER_COUNT], "count", is_growth).text,
                output_amount(row.values[COUNTER_BYTES], "bytes", is_growth).text);
        if (has_blocks(result))
            fprintf(out, " %11s",
                    output_amount(row.values[COUNTER_BLOCK_BYTES], "bytes", is_growth).text);
        fputs("  ", out);
        size_t column = output_print_cell(out, row.text, shown_bytes, numbers_columns(result) + 2);
        column += strlen(EXAMPLE_LEAD);
        if (row.example && (!result->options.top ||
                            column + terminal_room(out, column) <= terminal_columns(out))) {
            fputs(EXAMPLE_LEAD, out);
            output_print_cell(out, row.example, shown_bytes, column);
        }
        fputc('\n', out);
    }
    if (table->total_count > table->count && !table->doubt)
        fprintf(out, "%*s  and %s more\n", (int)numbers_columns(result), "",
                units_count((double)(table->total_count - table->count)).text);
}

static void print_text(FILE *out, const struct strings_result *result, const struct image *base)
{
    fprintf(out, "Strings of %" PRIu64 " characters or more in %s of ", result->options.min_length,
            units_size((double)result->scanned_bytes).text);
    output_print_text(out, result->source->image->title, SIZE_MAX);
    if (base) {
        fputs(", added since ", out);
        output_print_text(out, base->title, SIZE_MAX);
    }
    fputc('\n', out);
    print_table(out, result, &result->strings, base);
    print_table(out, result, &result->patterns, base);
}

static void print_json_table(struct json *json, const struct strings_result *result,
                             const struct strings_table *table)
{
    json_begin(json, table->is_patterns ? "patterns" : "strings", '[');
    for (size_t i = 0; i < table->count && !ferror(json->out); i++) {
        AUTO(strings_row_free)
        struct strings_row row = strings_read_row(result, table, i, STRINGS_MAX_TEXT_BYTES);
        json_begin_row(json, NULL);
        json_string(json, "string", row.text);
        json_integer(json, "count", row.values[COUNTER_COUNT]);
        json_integer(json, "bytes", row.values[COUNTER_BYTES]);
        if (has_blocks(result))
            json_integer(json, "block_bytes", row.values[COUNTER_BLOCK_BYTES]);
        if (row.example)
            json_string(json, "example", row.example);
        if (row.is_cut)
            json_bool(json, "truncated", true);
        json_address(json, "address", row.addr);
        json_end(json, '}');
    }
    json_end(json, ']');
}

static void print_json(FILE *out, const struct strings_result *result, const struct image *base)
{
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    print_json_table(&json, result, &result->strings);
    print_json_table(&json, result, &result->patterns);
    json_integer(&json, "scanned_bytes", (int64_t)result->scanned_bytes);
    json_bool(&json, "approximate", result->strings.doubt || result->patterns.doubt);
    output_json_warnings(&json, result->source->image, base);
    json_end(&json, '}');
}

static void print_csv_table(FILE *out, const struct strings_result *result,
                            const struct strings_table *table)
{
    for (size_t i = 0; i < table->count && !ferror(out); i++) {
        AUTO(strings_row_free)
        struct strings_row row = strings_read_row(result, table, i, STRINGS_MAX_TEXT_BYTES);
        fputs(table->is_patterns ? "pattern," : "string,", out);
        csv_write_text(out, row.text);
        fprintf(out, ",%" PRId64 ",%" PRId64 ",", row.values[COUNTER_COUNT],
                row.values[COUNTER_BYTES]);
        csv_write_text(out, row.example ? row.example : "");
        if (has_blocks(result))
            fprintf(out, ",%" PRId64, row.values[COUNTER_BLOCK_BYTES]);
        fputc('\n', out);
    }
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
    if (format == OUTPUT_JSON) {
        print_json(out, result, base);
    } else if (format == OUTPUT_CSV) {
        fprintf(out, "kind,string,count,bytes,example%s\n",
                has_blocks(result) ? ",block_bytes" : "");
        print_csv_table(out, result, &result->strings);
        print_csv_table(out, result, &result->patterns);
    } else {
        print_text(out, result, base);
    }
    return NULL;
}
