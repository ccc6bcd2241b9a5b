// Version 2, from 2.0.9. A segment starts with a header that ends in five words, and then has a
// record for each slice:
//
//     slices in all, slices for these records, whether it is for one huge block, records, owner
//
// The first record of a run of slices has their number, and describes the page if they are one.
#include "base/intmap.h"
#include "heap/walk/mimalloc/mimalloc.h"

#define SEGMENT_BYTES (32 * MIB)
#define SEGMENT_SLICES 512
#define HEADER_WORDS 64
#define THREAD_HEAP_WORDS 400
#define HUGE_MARK (2 * GIB) // a block of this size has all of its page
#define HAS_ALIGNED 2

struct record {
    uint32_t slice_count, slice_offset;
    uint16_t flags, capacity, reserved;
    uint8_t page_flags, more_flags;
    uint64_t free;
    union {
        struct {
            uint32_t used, slot_bytes;
            uint64_t local_free, remote_free, owner, links[3];
        } early;
        struct {
            uint64_t local_free;
            uint16_t used;
            uint64_t slot_bytes, first, remote_free, owner, links[3];
        } late;
    };
};

// The early ones leave it to a rule where a page's slots start.
enum layout {
    LAYOUT_2_0,
    LAYOUT_2_1,
    LAYOUT_2_1_4,
    LAYOUTS,
};

struct segment {
    uint64_t start, end;
    uint64_t records_addr, record_count, first_page, thread;
};

struct walk {
    struct slabs *slabs;
    struct reader *records;
    VEC(struct segment) segments;
    enum layout layout;
    struct intmap owners; // the thread of each, by address
};

static bool read_header(struct image *image, uint64_t addr, struct segment *ret)
{
    uint64_t words[HEADER_WORDS];
    image_read(image, addr, words, sizeof(words));
    for (const uint64_t *at = words; at + 6 <= words + HEADER_WORDS; at++) {
        if (at[1] && at[1] < 4 && at[0] > at[1] && at[0] < 1ULL << 31 && at[2] <= 1 &&
            at[3] == MIN(at[0], SEGMENT_SLICES) && (at[2] || at[0] == SEGMENT_SLICES) &&
            at[5] == at[1]) {
            *ret = (struct segment){addr,
                                    addr + at[0] * MIMALLOC_SLICE_BYTES,
                                    addr + (uint64_t)(at + 5 - words) * 8,
                                    at[3],
                                    at[1],
                                    at[4]};
            return true;
        }
    }
    return false;
}

static void find_segments(struct walk *walk)
{
    struct image *image = walk->records->image;
    VEC_FOREACH (extent, &image->extents) {
        struct segment segment;
        for (uint64_t addr = ALIGN_UP(extent->start, SEGMENT_BYTES);
             addr >= extent->start && addr < extent->end; addr += SEGMENT_BYTES) {
            if (read_header(image, addr, &segment))
                VEC_PUSH(&walk->segments, segment);
        }
    }
}

static uint64_t first_offset(enum layout layout, uint64_t slot_bytes)
{
    if (layout == LAYOUT_2_0)
        return slot_bytes <= KIB ? 384 : 0;
    return slot_bytes <= 64 ? 3 * slot_bytes : slot_bytes <= 512 ? slot_bytes : 0;
}

// A run that is free has no size of slot. Returns false if the record makes no sense.
static bool read_run(struct walk *walk, const struct segment *segment, uint64_t slice,
                     struct mimalloc_page *ret, uint64_t *ret_owner)
{
    struct record record;
    bool is_late = walk->layout == LAYOUT_2_1_4;
    size_t bytes =
        offsetof(struct record, late) + (is_late ? sizeof(record.late) : sizeof(record.early));
    uint64_t addr = segment->records_addr + slice * bytes;
    uint64_t start = segment->start + slice * MIMALLOC_SLICE_BYTES;
    memcpy(&record, reader_at(walk->records, addr, sizeof(record)), sizeof(record));
    *ret = (struct mimalloc_page){
        .record = {addr, addr + bytes},
        .slices = {start, start + record.slice_count * MIMALLOC_SLICE_BYTES},
        .first = is_late ? record.late.first
                         : start + first_offset(walk->layout, record.early.slot_bytes),
        .slot_bytes = is_late ? record.late.slot_bytes : record.early.slot_bytes,
        .capacity = record.capacity,
        .used = is_late ? record.late.used : record.early.used,
        .free = record.free,
        .local_free = is_late ? record.late.local_free : record.early.local_free,
        .remote_free = is_late ? record.late.remote_free : record.early.remote_free,
        .has_aligned = record.page_flags & HAS_ALIGNED,
    };
    *ret_owner = is_late ? record.late.owner : record.early.owner;
    if (!is_late && ret->slot_bytes == HUGE_MARK)
        ret->slot_bytes = ret->slices.end - start;
    if (!record.slice_count || record.slice_offset || ret->slices.end > segment->end)
        return false;
    if (!record.reserved) // it is not yet a page
        ret->slot_bytes = 0;
    return !ret->slot_bytes ||
           (ret->first - start < ret->slices.end - start &&
            record.reserved == (ret->slices.end - ret->first) / ret->slot_bytes &&
            (!ret->free || (ret->free - ret->first) % ret->slot_bytes == 0));
}

static uint64_t slice_after(const struct segment *segment, const struct mimalloc_page *page)
{
    return (page->slices.end - segment->start) / MIMALLOC_SLICE_BYTES;
}

static int64_t score_layout(struct walk *walk)
{
    int64_t score = 0;
    VEC_FOREACH (segment, &walk->segments) {
        struct mimalloc_page page;
        for (uint64_t slice = segment->first_page, owner; slice < segment->record_count;
             slice = slice_after(segment, &page)) {
            bool is_sound = read_run(walk, segment, slice, &page, &owner);
            score += is_sound ? page.slot_bytes != 0 : -1;
            if (slice_after(segment, &page) <= slice)
                break;
        }
    }
    return score;
}

// Tells whether it has any page.
static bool read_segment(struct walk *walk, const struct segment *segment, range_list *unused)
{
    bool has_pages = false;
    struct mimalloc_page page;
    for (uint64_t slice = segment->first_page, owner; slice < segment->record_count;
         slice = slice_after(segment, &page)) {
        if (!read_run(walk, segment, slice, &page, &owner)) {
            slabs_report(walk->slabs, "mimalloc's page", page.slices.start);
            has_pages = true;
            if (slice_after(segment, &page) <= slice)
                break;
        } else if (!page.slot_bytes) {
            VEC_PUSH(unused, page.slices);
        } else {
            has_pages = true;
            if (mimalloc_add_page(walk->slabs, &page) && owner && segment->thread)
                *(uint64_t *)intmap_insert(&walk->owners, owner, NULL) = segment->thread;
        }
    }
    VEC_PUSH(&walk->slabs->heap->metadata,
             {segment->start, segment->start + segment->first_page * MIMALLOC_SLICE_BYTES});
    return has_pages;
}

// The first block that another thread frees in a full page goes on a list of the page's owner,
// whose head is the word before the owner's thread.
static void empty_delayed_lists(struct walk *walk)
{
    struct slabs *slabs = walk->slabs;
    size_t position = 0;
    for (const uint64_t *thread; (thread = intmap_next(&walk->owners, &position));) {
        uint64_t words[THREAD_HEAP_WORDS], addr = 0;
        image_read(slabs->heap->image, intmap_key(thread), words, sizeof(words));
        for (size_t i = THREAD_HEAP_WORDS - 1; i > 0; i--)
            addr = words[i] == *thread ? words[i - 1] : addr;
        while (slabs_set_aside(slabs, addr, &slabs->heap->cached))
            addr = reader_word(slabs->reader, addr);
    }
}

static void walk_free(struct walk *walk)
{
    free(walk->records);
    free(walk->segments.items);
    intmap_clear(&walk->owners);
}

bool mimalloc_read_segments(struct slabs *slabs)
{
    AUTO(walk_free)
    struct walk walk = {slabs, reader_new(slabs->heap->image), .owners = INTMAP_OF(uint64_t)};
    find_segments(&walk);
    enum layout best = LAYOUTS;
    int64_t best_score = 0;
    for (walk.layout = 0; walk.layout < LAYOUTS; walk.layout++) {
        int64_t score = score_layout(&walk);
        best = score > best_score ? walk.layout : best;
        best_score = MAX(score, best_score);
    }
    walk.layout = best;
    if (best == LAYOUTS)
        return false;

    slabs->heap->lacks_trim = best != LAYOUT_2_1_4;

    // A segment that was freed keeps its header, and others may have been made over it since.
    AUTO(vec_freep) range_list taken = {0};
    AUTO(vec_freep) range_list idle = {0};
    AUTO(vec_freep) range_list unused = {0};
    VEC_FOREACH (segment, &walk.segments) {
        if (taken.count && segment->start < taken.items[taken.count - 1].end)
            continue;
        size_t before = unused.count;
        if (read_segment(&walk, segment, &unused)) {
            VEC_PUSH(&taken, {segment->start, segment->end});
        } else {
            unused.count = before;
            VEC_PUSH(&idle, {segment->start, segment->end});
        }
    }
    VEC_FOREACH (range, &idle)
        range_list_add_except(&unused, *range, &taken);
    VEC_FOREACH (range, &unused)
        slabs_add_free_pages(slabs, *range);
    slabs_index(slabs);
    empty_delayed_lists(&walk);
    return true;
}
