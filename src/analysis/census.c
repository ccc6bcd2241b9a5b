#include "analysis/census.h"

#include <inttypes.h>

#include "base/units.h"
#include "heap/kinds.h"
#include "heap/walk/walk.h"

static int compare_rows(const void *left, const void *right)
{
    const struct census_row *a = left, *b = right;
    int order = COMPARE(b->total.bytes, a->total.bytes);
    return order ? order : strcmp(a->name, b->name);
}

static void count_types(struct census *census)
{
    AUTO(kinds_free) struct kinds kinds;
    kinds_find(&census->heap, &kinds);
    AUTO(freep) struct heap_total *totals = xcalloc(intern_count(&kinds.names), sizeof(*totals));
    for (uint32_t block = 0; block < census->heap.blocks.count; block++)
        heap_total_add(&totals[kinds.of_blocks[block].id], heap_block_bytes(&census->heap, block));
    for (uint32_t id = 0; id < intern_count(&kinds.names); id++) {
        if (totals[id].blocks)
            VEC_PUSH(&census->types, {xstrdup(kinds_name(&kinds, id)), totals[id]});
    }
    VEC_SORT(&census->types, compare_rows);
}

static void count_sizes(struct census *census)
{
    AUTO(intmap_clear) struct intmap totals = INTMAP_OF(struct heap_total);
    VEC_FOREACH (block, &census->heap.blocks)
        heap_total_add(intmap_insert(&totals, block->end - block->start, NULL),
                       block->end - block->start);
    size_t position = 0;
    for (const struct heap_total *total; (total = intmap_next(&totals, &position));)
        VEC_PUSH(&census->sizes, {xasprintf("%" PRId64, total->bytes / total->blocks), *total});
    VEC_SORT(&census->sizes, compare_rows);
}

struct error *census_take(struct image *image, struct census *census)
{
    TRY(heap_walk(image, &census->heap));
    census->in_use = census->heap.in_use;
    census->free = census->heap.free;
    count_types(census);
    count_sizes(census);
    regions_find(&census->heap, &census->regions);
    return NULL;
}

void census_rows_free(census_rows *rows)
{
    VEC_FOREACH (row, rows)
        free(row->name);
    free(rows->items);
}

void census_free(struct census *census)
{
    heap_free(&census->heap);
    census_rows_free(&census->types);
    census_rows_free(&census->sizes);
}

static void subtract_total(struct heap_total *total, struct heap_total base)
{
    total->blocks -= base.blocks;
    total->bytes -= base.bytes;
}

static void subtract_rows(census_rows *rows, const census_rows *base)
{
    AUTO(intern_free) struct intern names = {0};
    VEC_FOREACH (row, rows)
        intern_add(&names, row->name, strlen(row->name));
    VEC_FOREACH (row, base) {
        uint32_t index = intern_add(&names, row->name, strlen(row->name));
        if (index == rows->count)
            VEC_PUSH(rows, {.name = xstrdup(row->name)});
        subtract_total(&rows->items[index].total, row->total);
    }

    size_t kept = 0;
    VEC_FOREACH (row, rows) {
        if (row->total.blocks || row->total.bytes)
            rows->items[kept++] = *row;
        else
            free(row->name);
    }
    rows->count = kept;
    VEC_SORT(rows, compare_rows);
}

void census_subtract(struct census *census, const struct census *base)
{
    census->is_growth = true;
    subtract_total(&census->in_use, base->in_use);
    subtract_total(&census->free, base->free);
    subtract_rows(&census->types, &base->types);
    subtract_rows(&census->sizes, &base->sizes);
    for (size_t i = 0; i < REGION_COUNT; i++)
        census->regions.bytes[i] -= base->regions.bytes[i];
    census->regions.total_bytes -= base->regions.total_bytes;
    census->regions.hollow_bytes -= base->regions.hollow_bytes;
    census->regions.swap_bytes -= base->regions.swap_bytes;
}

// The figures after the first are of the process as it is now, and not of its growth.
static char *explain(const struct census *census, enum region region)
{
    const struct regions *regions = &census->regions;
    struct units_text mappings = units_count_of((double)regions->mappings[region], "mapping");
    switch (region) {
    case REGION_IN_USE:
        return xstrdup(
            "heap blocks in use. `heapsnap leaks` tells whether they are lost or who holds "
            "them, and `heapsnap -p PID` where more are made.");
    case REGION_FREE:
        return xasprintf(
            "free memory that glibc has not returned. A call to malloc_trim(0) would "
            "return about %s; any more lies in holes between blocks, or at the tops of "
            "threads' arenas%s.",
            units_size((double)regions->trimmable_bytes).text,
            census->heap.arena_count > 2 ? ", which MALLOC_ARENA_MAX limits" : "");
    case REGION_STACKS:
        return xasprintf("stacks. There are %s, and %s of them are of threads that have ended, "
                         "which stay until they are joined. `heapsnap threads` shows the rest.",
                         units_count((double)regions->stacks).text,
                         units_count((double)regions->ended_stacks).text);
    case REGION_FILES:
        return xasprintf("code and mapped files, in %s. If that number grows, "
                         "`heapsnap -p PID --type mmap` shows what maps them.",
                         mappings.text);
    case REGION_SHARED:
        return xasprintf("shared memory, in %s, which counts in every process that uses it. If it "
                         "grows, `heapsnap -p PID --type faults` shows what touches it.",
                         mappings.text);
    default:
        return xstrdup(
            census->heap.is_walked && !census->heap.other
                ? "anonymous memory outside malloc, such as a pool or a runtime's own heap. "
                  "`heapsnap -p PID --type faults` shows what makes it grow."
                : "anonymous memory, with a heap in it that cannot be walked, so a leak is neither "
                  "shown nor ruled out. `heapsnap -p PID --leaks` finds one as it happens.");
    }
}

char *census_verdict(const struct census *census)
{
    const int64_t *bytes = census->regions.bytes;
    enum region largest = 0;
    int64_t sum = 0;
    for (enum region region = 0; region < REGION_COUNT; region++) {
        largest = bytes[region] > bytes[largest] ? region : largest;
        sum += MAX(bytes[region], 0);
    }
    if (!sum)
        return xstrdup(census->is_growth ? "Nothing has grown."
                                         : "None of its memory is in the core.");

    AUTO(freep) char *meaning = image_fill_advice(census->heap.image, explain(census, largest));
    AUTO(freep) char *hollow = regions_describe_hollow(&census->regions);
    return xasprintf("%.0f %% %s %s%s%s", 100.0 * (double)bytes[largest] / (double)sum,
                     census->is_growth ? "of the growth is" : "is", meaning, hollow,
                     census->heap.is_walked || largest == REGION_ANONYMOUS
                         ? ""
                         : " Its heap cannot be walked, and may have leaks.");
}
