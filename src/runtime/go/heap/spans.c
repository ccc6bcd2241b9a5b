#include "runtime/go/heap/spans.h"

#define RECORD_BYTES 168
#define LEAST_LIST_CAPACITY 8192
#define MAX_SLOTS 1024
#define TRIED_SPANS 4
#define SLOTS_OF_16_BYTES 512 // in a page that has nothing else in it

enum state {
    STATE_DEAD,
    STATE_IN_USE,
    STATE_MANUAL, // stacks, or the collector's queues
};

// In runtime.mspan. The state follows the class, and the second count the first.
enum {
    RECORD_START = 24,
    RECORD_PAGES = 32,
    RECORD_FIRST_FREE = 48,
    RECORD_TYPE = 152,
};

static const struct layout {
    unsigned last_release;
    size_t count_bytes, bits, class, slot_bytes, specials;
} layouts[] = {
    {20, 8, 72, 98, 104, 128},
    {21, 8, 72, 106, 112, 136},
    {UINT32_MAX, 2, 64, 98, 104, 128},
};

struct walk {
    const struct golang *go;
    const struct layout *layout;
    struct reader *reader;
};

static uint64_t number_at(const uint8_t *record, size_t offset, size_t bytes)
{
    uint64_t value = 0;
    memcpy(&value, record + offset, bytes);
    return value;
}

// Returns its state, or -1 if it is no span.
static int read_span(const struct walk *walk, uint64_t addr, struct span *ret)
{
    const struct layout *layout = walk->layout;
    const uint8_t *record = reader_at(walk->reader, addr, RECORD_BYTES);
    uint8_t class = record[layout->class], state = record[layout->class + 1];
    uint64_t pages = number_at(record, RECORD_PAGES, 8);
    uint64_t first_free = number_at(record, RECORD_FIRST_FREE, layout->count_bytes);
    uint64_t slots =
        number_at(record, RECORD_FIRST_FREE + layout->count_bytes, layout->count_bytes);
    *ret = (struct span){
        .start = number_at(record, RECORD_START, 8),
        .slot_bytes = number_at(record, layout->slot_bytes, 8),
        .record_addr = addr,
        .specials_addr = number_at(record, layout->specials, 8),
        .type_addr = walk->go->release < 22 ? 0 : number_at(record, RECORD_TYPE, 8),
        .bits_addr = number_at(record, layout->bits, 8),
        .slot_count = (uint32_t)slots,
        .first_free = (uint32_t)first_free,
        .has_pointers = !(class & 1),
        .is_large = class < 2,
    };
    ret->end = ret->start + pages * SPANS_PAGE_BYTES;
    if (state == STATE_DEAD)
        return state;
    if (state > STATE_MANUAL || ret->start % SPANS_PAGE_BYTES || !pages || pages >> 34 ||
        !maps_cover(&walk->go->image->maps, ret->start, ret->end))
        return -1;
    bool has_slots = slots && slots <= MAX_SLOTS && first_free <= slots && ret->slot_bytes >= 8 &&
                     ret->slot_bytes % 8 == 0 && ret->slot_bytes <= (ret->end - ret->start) / slots;
    return state == STATE_MANUAL || has_slots ? state : -1;
}

// It is a slice that lies outside the heap, in pages of its own.
static bool is_list(const struct walk *walk, const uint64_t slice[3])
{
    if (!slice[0] || slice[0] % MIN_PAGE_BYTES || slice[1] < TRIED_SPANS || slice[1] > slice[2] ||
        slice[2] < LEAST_LIST_CAPACITY || slice[2] > UINT32_MAX)
        return false;
    const struct mapping *mapping = maps_find(&walk->go->image->maps, slice[0] + 8 * slice[2] - 1);
    if (!mapping || !mapping->writable)
        return false;

    // The first records are given out one after another.
    uint64_t records[TRIED_SPANS];
    golang_read(walk->go, slice[0], records, sizeof(records));
    for (size_t i = 0; i < TRIED_SPANS; i++) {
        struct span span;
        if ((i && records[i] - records[i - 1] - 1 >= RECORD_BYTES) ||
            read_span(walk, records[i], &span) < 0)
            return false;
    }
    return true;
}

static uint64_t find_list(const struct walk *walk, struct range variables, uint64_t slice[3])
{
    AUTO(freep) struct reader *reader = reader_new(walk->go->image);
    AUTO(vec_freep) range_list data = {0};
    image_find_data(walk->go->image, variables, &data);
    VEC_FOREACH (part, &data) {
        for (uint64_t addr = ALIGN_UP(part->start, 8); addr < part->end; addr += 8) {
            memcpy(slice, reader_at(reader, addr, 24), 24);
            if (is_list(walk, slice))
                return addr;
        }
    }
    return 0;
}

static int compare_spans(const void *left, const void *right)
{
    return COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

static int compare_bits(const void *left, const void *right, void *spans)
{
    return COMPARE(((struct span *)spans)[*(const uint32_t *)left].bits_addr,
                   ((struct span *)spans)[*(const uint32_t *)right].bits_addr);
}

// In a process that runs on, spans change between the reads.
static bool read_spans(const struct walk *walk, const uint64_t slice[3], struct spans *spans,
                       range_list *taken)
{
    AUTO(freep) struct reader *list = reader_new(walk->go->image);
    bool is_running = walk->go->image->is_running;
    for (uint64_t i = 0; i < slice[1]; i++) {
        struct span span;
        uint64_t addr = reader_word(list, slice[0] + 8 * i);
        int state = addr ? read_span(walk, addr, &span) : -1;
        if (!addr && i + 1 == slice[1])
            break; // it is being added
        if (state < 0 && (!is_running || !addr))
            return false;
        if (state == STATE_IN_USE)
            VEC_PUSH(&spans->list, span);
        if (state > STATE_DEAD)
            VEC_PUSH(taken, {span.start, span.end});
    }

    VEC_SORT(&spans->list, compare_spans);
    size_t kept = 0;
    VEC_FOREACH (span, &spans->list) {
        if (!kept || span->start >= spans->list.items[kept - 1].end)
            spans->list.items[kept++] = *span;
    }
    return (TAKE_LEAVING(spans->list.count, kept) == kept || is_running) && kept;
}

// The bitmaps lie close together, but in no order.
static void add_blocks(const struct walk *walk, const struct spans *spans, struct heap *heap)
{
    AUTO(freep) uint8_t(*bitmaps)[MAX_SLOTS / 8] = xcalloc(spans->list.count, sizeof(*bitmaps));
    AUTO(vec_freep) index_list order = {0};
    for (uint32_t i = 0; i < spans->list.count; i++) {
        if (spans->list.items[i].first_free < spans->list.items[i].slot_count)
            VEC_PUSH(&order, i);
    }
    VEC_SORT_WITH(&order, compare_bits, spans->list.items);
    VEC_FOREACH (index, &order) {
        const struct span *span = &spans->list.items[*index];
        size_t bytes = (span->slot_count + 7) / 8;
        memcpy(bitmaps[*index], reader_at(walk->reader, span->bits_addr, bytes), bytes);
    }

    VEC_FOREACH (span, &spans->list) {
        const uint8_t *bits = bitmaps[span - spans->list.items];
        for (uint64_t slot = 0, addr = span->start; slot < span->slot_count;
             slot++, addr += span->slot_bytes) {
            if (slot < span->first_free || bits[slot / 8] >> slot % 8 & 1 ||
                heap->image->is_running)
                block_list_add(&heap->blocks, (struct range){addr, addr + span->slot_bytes});
        }
    }
}

// Slots must be backed by memory that is there, or a small core could claim billions of them.
static bool is_plausible(const struct walk *walk, const struct spans *spans)
{
    uint64_t small_bytes = 0, known_bytes = 0;
    VEC_FOREACH (span, &spans->list)
        small_bytes += span->slot_count * sizeof(struct range);
    VEC_FOREACH (extent, &walk->go->image->extents)
        known_bytes += extent->end - extent->start;
    return small_bytes <= 16 * known_bytes;
}

// Go puts its arenas side by side, far from all other mappings. After a peak, some have no span.
static void add_arenas(const struct maps *maps, const range_list *taken, range_list *arenas)
{
    AUTO(vec_freep) range_list runs = {0};
    VEC_FOREACH (mapping, &maps->list) {
        if (maps_is_anonymous(mapping))
            VEC_PUSH(&runs, {mapping->start, mapping->end});
    }
    range_list_join(&runs);
    VEC_FOREACH (run, &runs) {
        if (range_list_overlap(taken, *run))
            VEC_PUSH(arenas, *run);
    }
    VEC_APPEND(arenas, taken->items, taken->count);
    VEC_FOREACH (range, arenas)
        *range = (struct range){ALIGN_DOWN(range->start, SPANS_ARENA_BYTES),
                                ALIGN_UP(range->end, SPANS_ARENA_BYTES)};
    range_list_join(arenas);
}

struct error *spans_walk(const struct golang *go, const struct sections *sections,
                         struct spans *spans, struct heap *heap)
{
    AUTO(freep) struct reader *reader = reader_new(go->image);
    struct walk walk = {go, layouts, reader};
    while (go->release > walk.layout->last_release)
        walk.layout++;

    uint64_t slice[3];
    AUTO(vec_freep) range_list taken = {0};
    spans->all_addr = find_list(&walk, sections->zeroed, slice);
    if (!spans->all_addr || !read_spans(&walk, slice, spans, &taken) || !is_plausible(&walk, spans))
        return golang_unknown_layout(go, "its spans are");
    add_blocks(&walk, spans, heap);

    VEC_FOREACH (span, &spans->list)
        spans->has_inline_marks |=
            span->slot_bytes == 16 && !span->has_pointers && span->slot_count < SLOTS_OF_16_BYTES;
    range_list_join(&taken);
    add_arenas(&go->image->maps, &taken, &heap->collected);
    VEC_FOREACH (range, &heap->collected)
        range_list_add_except(&heap->idle, *range, &taken);
    return NULL;
}

const struct span *spans_find(const struct spans *spans, uint64_t addr)
{
    size_t index = RANGE_SEARCH(&spans->list, addr);
    return index < spans->list.count && addr >= spans->list.items[index].start
               ? &spans->list.items[index]
               : NULL;
}
