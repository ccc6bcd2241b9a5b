// Version 3. The map has two levels, and a word for each slice. A page's record says from which
// arena and slices it was made, or from which mapping, and that must be where the map has it.
#include "base/intmap.h"
#include "heap/walk/mimalloc/mimalloc.h"
#include "heap/walk/search.h"

#define LEAF_SLICES 8192ULL
#define ROOT_BYTES (2 * MIB)
#define HAS_ALIGNED 2
#define MAX_ARENA_SLICES (1U << 20)
#define MAX_STRAY_PAGES 16 // after which a table without a page is no map

enum origin_kind {
    ORIGIN_MAPPING = 4,
    ORIGIN_LAST_MAPPING = 6,
    ORIGIN_ARENA,
};

struct origin {
    uint64_t base;
    union {
        uint64_t bytes;
        struct {
            uint32_t first_slice, slice_count;
        };
    };
    uint32_t kind;
};

struct record {
    uint64_t thread, free;
    uint16_t used, capacity, reserved;
    uint64_t local_free, remote_free, slot_bytes;
    union {
        struct {
            uint64_t first, links[5];
            struct origin origin;
        } early;
        struct {
            uint32_t first_words; // from the record
            uint64_t links[4];
            struct origin origin;
        } late; // from 3.4
    };
};

// From 3.2 its number comes before the two counts.
struct arena {
    struct origin origin;
    uint64_t process, counts[3];
};

struct entry {
    uint64_t slice_addr, record_addr;
};

struct walk {
    struct slabs *slabs;
    struct reader *records;
    VEC(struct entry) entries; // the first for each page
    range_list tables;
    range_list taken; // by pages, sound or not
    struct intmap arenas;
};

static bool place_page(struct mimalloc_page *page, struct origin origin, uint64_t slice_addr,
                       uint64_t reserved)
{
    uint64_t end = page->first + reserved * page->slot_bytes;
    if (origin.kind == ORIGIN_ARENA) {
        uint64_t start = origin.base + origin.first_slice * MIMALLOC_SLICE_BYTES;
        page->slices = (struct range){start, start + origin.slice_count * MIMALLOC_SLICE_BYTES};
    } else if (origin.kind >= ORIGIN_MAPPING && origin.kind <= ORIGIN_LAST_MAPPING &&
               origin.base <= page->record.start) {
        page->slices = (struct range){page->record.start, end};
    } else {
        return false;
    }
    return reserved && page->slot_bytes && page->slices.start <= page->first && page->first < end &&
           end <= page->slices.end && slice_addr >= page->slices.start && slice_addr <= page->first;
}

// Its arena is 0 if it has a mapping of its own.
static bool read_page(struct walk *walk, struct entry entry, struct mimalloc_page *ret,
                      uint64_t *ret_arena)
{
    struct record record;
    uint64_t addr = entry.record_addr;
    memcpy(&record, reader_at(walk->records, addr, sizeof(record)), sizeof(record));
    *ret = (struct mimalloc_page){
        .record = {addr, addr + offsetof(struct record, late.origin)},
        .first = record.early.first,
        .slot_bytes = record.slot_bytes,
        .capacity = record.capacity,
        .used = record.used,
        .free = record.free,
        .local_free = record.local_free,
        .remote_free = record.remote_free,
        .has_aligned = record.thread & HAS_ALIGNED,
    };
    struct origin origin = record.early.origin;
    if (!place_page(ret, origin, entry.slice_addr, record.reserved)) {
        origin = record.late.origin;
        ret->first = addr + record.late.first_words * 8ULL;
    }
    *ret_arena = origin.kind == ORIGIN_ARENA ? origin.base : 0;
    return place_page(ret, origin, entry.slice_addr, record.reserved);
}

// Returns how many of the pages check out.
static size_t read_leaf(struct walk *walk, uint64_t leaf, uint64_t first_addr)
{
    size_t sound = 0;
    const uint64_t *words = reader_at(walk->slabs->reader, leaf, LEAF_SLICES * sizeof(*words));
    for (uint64_t i = 0, arena; i < LEAF_SLICES; i++) {
        struct entry entry = {first_addr + i * MIMALLOC_SLICE_BYTES, words[i]};
        struct mimalloc_page page;
        size_t count = walk->entries.count;
        if (!words[i] || !entry.slice_addr ||
            (count && walk->entries.items[count - 1].record_addr == words[i]))
            continue;
        VEC_PUSH(&walk->entries, entry);
        if (!sound && read_page(walk, entry, &page, &arena))
            sound++;
        if (!sound && count >= MAX_STRAY_PAGES)
            break;
    }
    VEC_PUSH(&walk->tables, {leaf, leaf + LEAF_SLICES * sizeof(*words)});
    return sound;
}

static bool read_map(struct walk *walk, uint64_t root)
{
    struct image *image = walk->records->image;
    AUTO(freep) struct reader *reader = reader_new(image);
    AUTO(vec_freep) range_list data = {0};
    AUTO(intmap_clear) struct intmap seen = INTMAP_OF(char);
    image_find_data(image, (struct range){root, root + ROOT_BYTES}, &data);
    walk->entries.count = walk->tables.count = 0;
    bool has_pages = false;
    VEC_FOREACH (part, &data) {
        for (uint64_t at = ALIGN_UP(part->start, 8); at < part->end; at += 8) {
            uint64_t leaf = reader_word(reader, at);
            bool is_new = false;
            if (leaf && leaf % MIN_PAGE_BYTES == 0 && maps_find(&image->maps, leaf))
                intmap_insert(&seen, leaf, &is_new);
            if (is_new)
                has_pages |=
                    read_leaf(walk, leaf, (at - root) / 8 * LEAF_SLICES * MIMALLOC_SLICE_BYTES) > 0;
            if (!has_pages && ((leaf && !is_new) || walk->entries.count > MAX_STRAY_PAGES))
                return false;
        }
    }
    VEC_PUSH(&walk->tables, {root, root + ROOT_BYTES});
    return has_pages;
}

// Slices that hold its threads' own tables say so as a page would. They may lead to blocks.
static bool is_for_tables(struct image *image, uint64_t arena, uint64_t addr)
{
    struct origin origin;
    image_read(image, addr + 8, &origin, sizeof(origin));
    return origin.kind == ORIGIN_ARENA && origin.base == arena &&
           arena + origin.first_slice * MIMALLOC_SLICE_BYTES == addr;
}

static void add_arena(struct walk *walk, uint64_t addr, const struct arena *arena)
{
    struct heap *heap = walk->slabs->heap;
    const uint64_t *counts = arena->counts + (arena->counts[0] < arena->counts[1]);
    if (counts[0] > MAX_ARENA_SLICES || !counts[1] || counts[1] >= counts[0])
        return;
    struct range slices = {addr + counts[1] * MIMALLOC_SLICE_BYTES,
                           addr + counts[0] * MIMALLOC_SLICE_BYTES};
    VEC_PUSH(&heap->metadata, {addr, slices.start});
    heap->arena_count++;

    AUTO(vec_freep) range_list rest = {0};
    range_list_add_except(&rest, slices, &walk->taken);
    VEC_FOREACH (range, &rest) {
        AUTO(vec_freep) range_list data = {0};
        image_find_data(heap->image, *range, &data);
        VEC_FOREACH (part, &data) {
            for (uint64_t at = ALIGN_UP(part->start, MIMALLOC_SLICE_BYTES); at < part->end;
                 at += MIMALLOC_SLICE_BYTES) {
                if (at < range->start || !is_for_tables(heap->image, addr, at))
                    continue;
                slabs_add_free_pages(walk->slabs, (struct range){range->start, at});
                range->start = at + MIMALLOC_SLICE_BYTES;
            }
        }
        slabs_add_free_pages(walk->slabs, *range);
    }
}

// Those that have no page now are among its variables, and belong to the same owner as the rest.
static void add_arenas(struct walk *walk, struct variables *variables)
{
    struct image *image = walk->records->image;
    size_t position = 0;
    const void *any = intmap_next(&walk->arenas, &position);
    uint64_t offset = offsetof(struct arena, process);
    uint64_t process = any ? image_word(image, intmap_key(any) + offset) : 0;
    variables_rewind(variables);
    for (uint64_t word; process && (word = variables_next(variables));) {
        if (word % MIMALLOC_SLICE_BYTES == 0 && !heap_lists(&walk->taken, word) &&
            image_word(image, word + offset) == process)
            intmap_insert(&walk->arenas, word, NULL);
    }
    position = 0;
    while ((any = intmap_next(&walk->arenas, &position))) {
        struct arena arena;
        if (image_read(image, intmap_key(any), &arena, sizeof(arena)))
            add_arena(walk, intmap_key(any), &arena);
    }
}

// A page whose record makes no sense may reach as far as the next.
static void add_pages(struct walk *walk)
{
    for (size_t i = 0; i < walk->entries.count; i++) {
        struct entry entry = walk->entries.items[i];
        struct mimalloc_page page;
        uint64_t arena;
        if (read_page(walk, entry, &page, &arena)) {
            mimalloc_add_page(walk->slabs, &page);
            if (arena)
                intmap_insert(&walk->arenas, arena, NULL);
        } else {
            slabs_report(walk->slabs, "mimalloc's page", entry.slice_addr);
            page.slices = (struct range){
                entry.slice_addr,
                i + 1 < walk->entries.count ? walk->entries.items[i + 1].slice_addr : UINT64_MAX};
        }
        range_list_add(&walk->taken, page.slices.start, page.slices.end);
    }
    range_list_join(&walk->taken);
}

static void walk_free(struct walk *walk)
{
    free(walk->records);
    free(walk->entries.items);
    free(walk->tables.items);
    free(walk->taken.items);
    intmap_clear(&walk->arenas);
}

bool mimalloc_read_arenas(struct slabs *slabs)
{
    struct image *image = slabs->heap->image;
    AUTO(walk_free) struct walk walk = {slabs, reader_new(image), .arenas = INTMAP_OF(char)};
    AUTO(variables_free) struct variables variables;
    variables_read(image, &variables);
    for (uint64_t word; (word = variables_next(&variables));) {
        const struct mapping *mapping =
            word % MIN_PAGE_BYTES ? NULL : maps_find(&image->maps, word);
        if (!mapping || !maps_is_anonymous(mapping) || !read_map(&walk, word))
            continue;
        VEC_APPEND(&slabs->heap->metadata, walk.tables.items, walk.tables.count);
        add_pages(&walk);
        add_arenas(&walk, &variables);
        slabs_index(slabs);
        return true;
    }
    return false;
}
