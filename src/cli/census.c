// heapsnap census: what the heap holds, and where the resident memory goes.
#include <inttypes.h>

#include "base/csv.h"
#include "cli/census_print.h"
#include "cli/message.h"
#include "cli/terminal.h"
#include "format/pprof.h"
#include "process/room.h"
#include "strings/strings.h"
#include "symbol/locations.h"

#define SHOWN_BYTES 100

struct census_settings {
    struct input_settings input;
    struct output_settings output;
    const char *base_path;
    uint64_t top;
};

#define FIELD(name) offsetof(struct census_settings, name)

static const struct command_option options[] = {
    INPUT_PID_OPTION,
    {"base", 0, "CORE", "show what was added since this core", command_set_text, FIELD(base_path)},
    {"top", 0, "N", "rows in each table, 0 for all; default: 10", command_set_count, FIELD(top)},
    OUTPUT_OPTIONS(struct census_settings),
    INPUT_FREEZE_OPTION,
    INPUT_BINARY_OPTIONS,
    {0},
};

struct side {
    struct input input;
    struct census census;
};

struct answer {
    const struct census *census;
    const struct image *base;
    census_rows texts; // whose blocks are counts of strings
    size_t top;
    char *verdict;
};

static size_t shown_count(const struct answer *answer, const census_rows *rows)
{
    return answer->top ? MIN(answer->top, rows->count) : rows->count;
}

static void print_rows(FILE *out, const struct answer *answer, const census_rows *rows,
                       const char *counted, const char *title)
{
    bool is_growth = answer->census->is_growth;
    if (rows->count)
        fprintf(out, "\n%12s %12s  %s\n", "Bytes", counted, title);
    for (size_t i = 0; i < shown_count(answer, rows); i++) {
        const struct census_row *row = &rows->items[i];
        AUTO(freep)
        char *count = xasprintf("%s%s",
                                row->total.blocks < 0 ? "-"
                                : is_growth           ? "+"
                                                      : "",
                                units_count((double)imaxabs(row->total.blocks)).text);
        int column =
            fprintf(out, "%12s %12s  ", census_print_size(row->total.bytes, is_growth).text, count);
        output_print_cell(out, row->name, SHOWN_BYTES, (size_t)MAX(column, 0));
        fputc('\n', out);
    }
}

static void print_text(FILE *out, const struct answer *answer)
{
    const struct census *census = answer->census;
    output_print_text(out, census->heap.image->title, SIZE_MAX);
    if (answer->base) {
        fputs(", since ", out);
        output_print_text(out, answer->base->title, SIZE_MAX);
    }
    if (census->heap.is_walked)
        fprintf(out, ": %s in use and %s free, in %s of glibc",
                census_print_size(census->in_use.bytes, census->is_growth).text,
                census_print_size(census->free.bytes, census->is_growth).text,
                units_count_of((double)census->heap.arena_count, "arena").text);
    fputc('\n', out);
    print_rows(out, answer, &census->types, "Blocks", "By type");
    print_rows(out, answer, &answer->texts, "Strings", "By the text in the blocks");
    print_rows(out, answer, &census->sizes, "Blocks", "By size in bytes");
    census_print_regions(out, &census->heap, &census->regions, census->is_growth);
    fputc('\n', out);
    terminal_wrap(out, 0, answer->verdict);
}

static void print_json_rows(struct json *json, const struct answer *answer, const char *key,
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

static void print_json(FILE *out, const struct answer *answer)
{
    const struct census *census = answer->census;
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    census_json_total(&json, "in_use", census->in_use, census->heap.is_walked);
    census_json_total(&json, "free", census->free, census->heap.is_walked);
    print_json_rows(&json, answer, "types", &census->types);
    print_json_rows(&json, answer, "texts", &answer->texts);
    print_json_rows(&json, answer, "sizes", &census->sizes);
    census_json_regions(&json, &census->heap, &census->regions);
    json_string(&json, "verdict", answer->verdict);
    output_json_warnings(&json, census->heap.image, answer->base);
    json_end(&json, '}');
}

static void print_csv_rows(FILE *out, const struct answer *answer, const char *table,
                           const census_rows *rows)
{
    for (size_t i = 0; i < shown_count(answer, rows); i++) {
        fprintf(out, "%s,", table);
        csv_write_text(out, rows->items[i].name);
        fprintf(out, ",%" PRId64 ",%" PRId64 "\n", rows->items[i].total.blocks,
                rows->items[i].total.bytes);
    }
}

static void print_csv(FILE *out, const struct answer *answer)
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
static struct error *write_pprof(const struct answer *answer, struct outfile *file)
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

static struct scan_source blocks_of(const struct side *side)
{
    return (struct scan_source){side->input.image, side->census.heap.blocks, true, true};
}

static int compare_texts(const void *left, const void *right)
{
    const struct census_row *a = left, *b = right;
    return a->total.bytes != b->total.bytes ? COMPARE(b->total.bytes, a->total.bytes)
                                            : strcmp(a->name, b->name);
}

// A string with a number in it is shown as its pattern.
static void count_texts(const struct side *side, const struct side *base, struct answer *answer)
{
    uint64_t share = room_own_bytes() / 4;
    struct strings_options request = {ENCODING_UTF8, 7, COUNTER_BLOCK_BYTES, 4 * answer->top,
                                      MAX(share, STRINGS_LEAST_MEMORY_BYTES)};
    struct scan_source now = blocks_of(side), before = blocks_of(base);
    AUTO(strings_result_free) struct strings_result result;
    strings_count(&now, answer->base ? &before : NULL, &request, &result);

    const struct strings_table *tables[] = {&result.patterns, &result.strings};
    for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
        for (size_t i = 0; i < tables[t]->count; i++) {
            AUTO(strings_row_free)
            struct strings_row row = strings_read_row(&result, tables[t], i, PAGE_BYTES);
            if (row.values[COUNTER_COUNT] > 1 && (row.example || !strpbrk(row.text, "0123456789")))
                VEC_PUSH(
                    &answer->texts,
                    {TAKE(row.text), {row.values[COUNTER_COUNT], row.values[COUNTER_BLOCK_BYTES]}});
        }
    }
    VEC_SORT(&answer->texts, compare_texts);
}

static struct error *take_side(const struct input_settings *from, struct side *side)
{
    TRY(input_open(from, LIVE_ALL_DATA, true, &side->input));
    TRY(image_require_native(side->input.image, "census"));
    message_progress("walking the heap");
    TRY(census_take(side->input.image, &side->census));
    if (!side->census.heap.is_walked)
        VEC_PUSH(&side->input.image->warnings, heap_explain_unwalked(&side->census.heap));
    return NULL;
}

static void side_close(struct side *side)
{
    census_free(&side->census);
    input_close(&side->input);
}

static void answer_free(struct answer *answer)
{
    census_rows_free(&answer->texts);
    free(answer->verdict);
}

static struct error *take_census(struct census_settings *settings)
{
    TRY(input_check(&settings->input));
    AUTO(outfile_closep) struct outfile *file = NULL;
    const char *inputs[] = {settings->input.pid ? "" : settings->input.core_path,
                            settings->base_path, NULL};
    TRY(output_open(&settings->output, true, inputs, &file));

    AUTO(side_close) struct side base = {.input = INPUT_INIT};
    AUTO(side_close) struct side side = {.input = INPUT_INIT};
    struct input_settings base_settings = {0, settings->base_path, settings->input.sysroot,
                                           settings->input.exe, false};
    if (settings->base_path)
        TRY(take_side(&base_settings, &base));
    TRY(take_side(&settings->input, &side));

    AUTO(answer_free)
    struct answer answer = {.census = &side.census, .base = base.input.image, .top = settings->top};
    count_texts(&side, &base, &answer);
    message_clear_progress();
    TRY(input_finish(&side.input));
    if (settings->base_path) {
        TRY(input_finish(&base.input));
        census_subtract(&side.census, &base.census);
    }
    answer.verdict = census_verdict(&side.census);

    if (settings->output.format == OUTPUT_PPROF)
        TRY(write_pprof(&answer, file));
    else if (settings->output.format == OUTPUT_JSON)
        print_json(outfile_stream(file), &answer);
    else if (settings->output.format == OUTPUT_CSV)
        print_csv(outfile_stream(file), &answer);
    else
        print_text(outfile_stream(file), &answer);
    return outfile_commit(file);
}

static int run_census(int argc, char **argv)
{
    struct census_settings settings = {.top = 10};
    int status = EXIT_OK;
    if (!command_parse(&cmd_census, argc, argv, &settings, &status))
        return status;
    struct error *err = take_census(&settings);
    return err ? message_failure(err) : status;
}

const struct command cmd_census = {
    .name = "census",
    .synopsis = "census (CORE | -p PID) [OPTION...]",
    .summary = "Show what the heap holds, and where the resident memory goes",
    .options = options,
    .add_argument = input_add_core,
    .run = run_census,
};
