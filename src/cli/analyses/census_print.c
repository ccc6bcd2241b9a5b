#include "cli/analyses/census_print.h"

#include <inttypes.h>

#include "base/csv.h"
#include "cli/analyses/heap_print.h"
#include "cli/terminal.h"
#include "format/pprof.h"
#include "symbol/locations.h"

#define SHOWN_BYTES 100

static size_t shown_count(const struct census_answer *answer, const census_rows *rows)
{
    return answer->top ? MIN(answer->top, rows->count) : rows->count;
}

static void print_rows(FILE *out, const struct census_answer *answer, const census_rows *rows,
                       const char *counted, const char *title)
{
    bool is_growth = answer->census->is_growth;
    if (rows->count)
        fprintf(out, "\n%12s %12s  %s\n", "Bytes", counted, title);
    for (size_t i = 0; i < shown_count(answer, rows); i++) {
        const struct census_row *row = &rows->items[i];
        int column =
            fprintf(out, "%12s %12s  ", output_amount(row->total.bytes, "bytes", is_growth).text,
                    output_amount(row->total.blocks, "count", is_growth).text);
        output_print_cell(out, row->name, SHOWN_BYTES, (size_t)MAX(column, 0));
        fputc('\n', out);
    }
}

static void print_text(FILE *out, const struct census_answer *answer)
{
    const struct census *census = answer->census;
    output_print_text(out, census->heap.image->title, SIZE_MAX);
    if (answer->base) {
        fputs(", since ", out);
        output_print_text(out, answer->base->title, SIZE_MAX);
    }
    if (census->heap.is_walked)
        fprintf(out, ": %s in use and %s free, in %s of glibc",
                output_amount(census->in_use.bytes, "bytes", census->is_growth).text,
                output_amount(census->free.bytes, "bytes", census->is_growth).text,
                units_count_of((double)census->heap.arena_count, "arena").text);
    fputc('\n', out);
    print_rows(out, answer, &census->types, "Blocks", "By type");
    print_rows(out, answer, &answer->texts, "Strings", "By the text in the blocks");
    print_rows(out, answer, &census->sizes, "Blocks", "By size in bytes");
    heap_print_regions(out, &census->heap, &census->regions, census->is_growth);
    fputc('\n', out);
    terminal_wrap(out, 0, answer->verdict);
}

static void print_json_rows(struct json *json, const struct census_answer *answer, const char *key,
                            const census_rows *rows)
{
    json_begin(json, key, '[');
    for (size_t i = 0; i < shown_count(answer, rows); i++) {
        json_begin_row(json, NULL);
        json_string(json, "name", rows->items[i].name);
        json_integer(json, rows == &answer->texts ? "count" : "blocks",
                     rows->items[i].total.blocks);
        json_integer(json, "bytes", rows->items[i].total.bytes);
        json_end(json, '}');
    }
    json_end(json, ']');
}

static void print_json(FILE *out, const struct census_answer *answer)
{
    const struct census *census = answer->census;
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    heap_json_total(&json, "in_use", census->in_use, census->heap.is_walked);
    heap_json_total(&json, "free", census->free, census->heap.is_walked);
    print_json_rows(&json, answer, "types", &census->types);
    print_json_rows(&json, answer, "texts", &answer->texts);
    print_json_rows(&json, answer, "sizes", &census->sizes);
    heap_json_regions(&json, &census->heap, &census->regions);
    json_string(&json, "verdict", answer->verdict);
    output_json_warnings(&json, census->heap.image, answer->base);
    json_end(&json, '}');
}

static void print_csv_rows(FILE *out, const struct census_answer *answer, const char *table,
                           const census_rows *rows)
{
    for (size_t i = 0; i < shown_count(answer, rows); i++) {
        fprintf(out, "%s,", table);
        csv_write_text(out, rows->items[i].name);
        fprintf(out, ",%" PRId64 ",%" PRId64 "\n", rows->items[i].total.blocks,
                rows->items[i].total.bytes);
    }
}

static void print_csv(FILE *out, const struct census_answer *answer)
{
    const struct census *census = answer->census;
    fputs("table,name,count,bytes\n", out);
    print_csv_rows(out, answer, "type", &census->types);
    print_csv_rows(out, answer, "text", &answer->texts);
    print_csv_rows(out, answer, "size", &census->sizes);
    for (enum region region = census->heap.is_walked ? 0 : REGION_STACKS; region < REGION_COUNT;
         region++)
        fprintf(out, "region,%s,,%" PRId64 "\n", regions_key(region),
                census->regions.bytes[region]);
}

// The regions, with the types in place of the blocks in use.
static struct error *write_pprof(const struct census_answer *answer, struct outfile *file)
{
    const struct census *census = answer->census;
    AUTO(profile_freep) struct profile *profile = profile_new();
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_objects", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_space", "bytes"));
    VEC_PUSH(&profile->comments, profile_intern(profile, answer->verdict));

    uint32_t in_use = locations_add_marker(profile, regions_describe(REGION_IN_USE, &census->heap));
    VEC_FOREACH (row, &census->types) {
        profile_add_sample(profile, (int64_t[]){row->total.blocks, row->total.bytes});
        profile_add_frame(profile, locations_add_marker(profile, row->name));
        profile_add_frame(profile, in_use);
    }
    for (enum region region = REGION_FREE; region < REGION_COUNT; region++) {
        profile_add_sample(profile, (int64_t[]){0, census->regions.bytes[region]});
        profile_add_frame(profile,
                          locations_add_marker(profile, regions_describe(region, &census->heap)));
    }
    return pprof_write(profile, file);
}

struct error *census_print(struct outfile *file, enum output_format format,
                           const struct census_answer *answer)
{
    if (format == OUTPUT_PPROF)
        return write_pprof(answer, file);
    if (format == OUTPUT_JSON)
        print_json(outfile_stream(file), answer);
    else if (format == OUTPUT_CSV)
        print_csv(outfile_stream(file), answer);
    else
        print_text(outfile_stream(file), answer);
    return NULL;
}
