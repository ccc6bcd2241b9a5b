#include "analysis/regions.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "heap/stacks.h"
#include "image/reader.h"

#define LEAST_HOLLOW_SHARE 4

// The parts of a mapping, by what the allocator has there.
enum {
    BLOCKS = SPARE_KINDS,
    STACKS,
    OUTSIDE,
    SLACK,
    PARTS = SLACK + SLACK_KINDS,
};

static void measure_collected(const struct heap *heap, struct range range, double parts[PARTS])
{
    uint64_t blocks = block_list_overlap(&heap->blocks, range, 0);
    uint64_t garbage = range_list_overlap(&heap->garbage, range),
             idle = range_list_overlap(&heap->idle, range);
    parts[BLOCKS] += (double)blocks;
    parts[SLACK + SLACK_GARBAGE] += (double)garbage;
    parts[SLACK + SLACK_IDLE] += (double)idle;
    parts[SLACK + SLACK_FREE] += (double)(range.end - range.start - blocks - garbage - idle);
}

static void measure_plain(const struct heap *heap, const range_list *stacks, struct range range,
                          double parts[PARTS])
{
    uint64_t bytes[PARTS] = {
        [SPARE_PAGES] = range_list_overlap(&heap->trimmable, range),
        [SPARE_CACHED] = range_list_overlap(&heap->cached, range),
        [SPARE_METADATA] = range_list_overlap(&heap->metadata, range),
        [SPARE_LESSER] = range_list_overlap(&heap->lesser_free, range),
        [BLOCKS] = block_list_overlap(&heap->blocks, range, heap->header_bytes),
    };
    uint64_t known = 0, size = range.end - range.start;
    for (size_t i = 0; i <= BLOCKS; i++)
        known += bytes[i];
    uint64_t owned = range_list_overlap(&heap->owned, range) + bytes[SPARE_METADATA];
    owned = MAX(owned, known);
    bytes[SPARE_BETWEEN] = owned - known;
    uint64_t outside = size - MIN(owned, size), in_stacks = range_list_overlap(stacks, range);
    bytes[STACKS] = MIN(in_stacks, outside);
    bytes[OUTSIDE] = outside - bytes[STACKS];
    for (size_t i = 0; i < PARTS; i++)
        parts[i] += (double)bytes[i];
}

static void measure(const struct heap *heap, const range_list *stacks, struct range range,
                    double parts[PARTS])
{
    for (size_t i = RANGE_SEARCH(&heap->collected, range.start);
         i < heap->collected.count && heap->collected.items[i].start < range.end; i++) {
        struct range part = {MAX(heap->collected.items[i].start, range.start),
                             MIN(heap->collected.items[i].end, range.end)};
        if (range.start < part.start)
            measure_plain(heap, stacks, (struct range){range.start, part.start}, parts);
        measure_collected(heap, part, parts);
        range.start = part.end;
    }
    if (range.start < range.end)
        measure_plain(heap, stacks, range, parts);
}

static void find_nonzero(struct reader *reader, struct range range, range_list *data)
{
    AUTO(vec_freep) range_list stored = {0};
    image_find_data(reader->image, range, &stored);
    VEC_FOREACH (part, &stored) {
        for (uint64_t addr = part->start, run; addr < part->end; addr += run) {
            bool zero;
            size_t bytes = MIN(part->end - addr, MIN_PAGE_BYTES);
            run = file_page_run(reader_at(reader, addr, bytes), bytes, &zero);
            if (!zero)
                range_list_add(data, addr, addr + run);
        }
    }
}

// A core keeps no pages of zeros. The kernel's count tells how many were resident, and they are
// shared out among the parts by the size of their holes.
static void split_mapping(const struct heap *heap, const range_list *stacks, struct reader *reader,
                          const struct mapping *mapping, double parts[PARTS])
{
    struct range range = {mapping->start, mapping->end};
    AUTO(vec_freep) range_list data = {0};
    if (heap->image->has_details)
        image_find_data(heap->image, range, &data);
    else
        find_nonzero(reader, range, &data);
    VEC_FOREACH (part, &data)
        measure(heap, stacks, *part, parts);
    if (!heap->image->has_details)
        return;

    double whole[PARTS] = {0}, stored = 0;
    for (size_t i = 0; i < PARTS; i++)
        stored += parts[i];
    double resident = (double)(mapping->rss_bytes + mapping->swap_bytes);
    double holes = (double)(range.end - range.start) - stored;
    measure(heap, stacks, range, whole);
    for (size_t i = 0; i < PARTS; i++) {
        if (resident < stored)
            parts[i] *= resident / stored;
        else if (holes > 0)
            parts[i] += (resident - stored) * (whole[i] - parts[i]) / holes;
    }
}

static int64_t hollow_bytes(struct reader *reader, const struct mapping *mapping)
{
    struct range range = {mapping->start, mapping->end};
    AUTO(vec_freep) range_list used = {0};
    if (!mapping->huge_bytes || !mapping->known_bytes)
        return 0;
    find_nonzero(reader, range, &used);
    return MAX((int64_t)mapping->huge_bytes - (int64_t)range_list_overlap(&used, range), 0);
}

static enum region region_of(const struct mapping *mapping)
{
    bool is_memory = text_ends_with(mapping->path, MAPS_DELETED) || *mapping->path != '/' ||
                     text_starts_with(mapping->path, "/dev/shm/");
    if (mapping->shared || mapping->inode)
        return mapping->shared && is_memory ? REGION_SHARED : REGION_FILES;
    return REGION_ANONYMOUS;
}

// The runtime's records cannot be told from other anonymous memory.
static void add_slack(struct regions *regions)
{
    int64_t *records = &regions->slack.bytes[SLACK_RECORDS];
    *records =
        MIN(regions->bytes[REGION_ANONYMOUS],
            slack_most_records(regions->slack.live_bytes + regions->slack.collector.stack_bytes +
                               slack_total(&regions->slack)));
    regions->bytes[REGION_ANONYMOUS] -= *records;
    regions->bytes[REGION_SLACK] = slack_total(&regions->slack);
}

void regions_find(const struct heap *heap, struct regions *ret)
{
    struct image *image = heap->image;
    AUTO(freep) struct reader *reader = reader_new(image);
    *ret = (struct regions){.is_estimate = !image->has_details};
    spare_init(&ret->spare, heap);
    slack_init(&ret->slack, heap);
    AUTO(vec_freep) stack_list found = {0};
    AUTO(vec_freep) range_list stacks = {0};
    stacks_find(image, &found);
    VEC_FOREACH (stack, &found) {
        VEC_PUSH(&stacks, {stack->start, stack->end});
        ret->ended_stacks += !stack->thread && image->has_all_threads;
    }
    ret->stacks = (int64_t)found.count;

    VEC_FOREACH (mapping, &image->maps.list) {
        double parts[PARTS] = {0};
        if (image_is_gate_data(image, mapping))
            continue;
        split_mapping(heap, &stacks, reader, mapping, parts);
        enum region rest = region_of(mapping);
        ret->bytes[REGION_IN_USE] += (int64_t)parts[BLOCKS];
        for (enum spare_kind kind = 0; kind < SPARE_KINDS; kind++) {
            ret->bytes[mapping->inode ? rest : REGION_FREE] += (int64_t)parts[kind];
            ret->spare.bytes[kind] += mapping->inode ? 0 : (int64_t)parts[kind];
        }
        for (enum slack_kind kind = 0; kind < SLACK_KINDS; kind++)
            ret->slack.bytes[kind] += (int64_t)parts[SLACK + kind];
        ret->bytes[REGION_STACKS] += (int64_t)parts[STACKS];
        ret->mappings[rest]++;
        ret->hollow_bytes += hollow_bytes(reader, mapping);
        ret->bytes[rest] += (int64_t)parts[OUTSIDE];
        ret->swap_bytes += (int64_t)mapping->swap_bytes;
    }
    if (heap->collector.name)
        add_slack(ret);
    for (size_t i = 0; i < REGION_COUNT; i++)
        ret->total_bytes += ret->bytes[i];
}

char *regions_describe_hollow(const struct regions *regions)
{
    if (regions->hollow_bytes <= MAX(regions->total_bytes / LEAST_HOLLOW_SHARE, 0))
        return xstrdup("");
    return xasprintf(" %s is in huge pages and holds only zeros; MADV_NOHUGEPAGE keeps memory that "
                     "is touched sparsely small.",
                     units_size((double)regions->hollow_bytes).text);
}

static void read_row(const struct table *table, size_t row,
                     size_t max_text_bytes __attribute__((unused)), struct table_cell *cells)
{
    static const char *const keys[] = {"in_use", "free",   "stacks", "anonymous",
                                       "files",  "shared", "slack"};
    size_t region = regions_first(table->part) + row;
    cells[0] = table_text(xstrdup(keys[region]));
    cells[2] = table_number(((const struct regions *)table->source)->bytes[region]);
}

struct table regions_table(const struct regions *regions, const struct heap *heap)
{
    return (struct table){"regions",
                          "region",
                          {{TABLE_WORD, "name", .csv = "name"},
                           {TABLE_COUNT, .csv = "count"},
                           {TABLE_BYTES, "bytes", .csv = "bytes"}},
                          regions_end(heap) - regions_first(heap),
                          .read_row = read_row,
                          regions,
                          heap};
}

const char *regions_describe(enum region region, const struct heap *heap)
{
    static const char *const names[] = {
        "heap blocks in use",
        "freed, but kept by the allocator",
        "stacks",
        "other anonymous memory",
        "files: code and mapped data",
        "shared memory",
        "garbage, and what the collector keeps",
    };
    return region == REGION_ANONYMOUS && !heap->is_walked ? "anonymous memory, the heap included"
                                                          : names[region];
}
