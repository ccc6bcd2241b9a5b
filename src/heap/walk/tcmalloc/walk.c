// The table of sizes and the central lists are known by their shape, and the map by a span that one
// of those lists has. Each slab's list of free slots must agree with its count.
#include "base/intmap.h"
#include "heap/statics.h"
#include "heap/walk/tcmalloc/tcmalloc.h"
#include "heap/walk/walker.h"

#define LARGEST_CLASS_BYTES (256 * KIB)
#define ADDRESS_BITS 48
#define SPAN_BYTES sizeof(struct tcmalloc_span)
#define SPAN_PIECE_BYTES (128 * KIB) // from which spans are carved
#define MAX_DEAD_SPANS (1U << 24)
#define EARLY_SLOTS 64
#define MAX_MAP_TRIES 8

struct walk {
    struct slabs slabs;
    struct tcmalloc tcmalloc;
    struct reader *records;
    uint64_t map, span_count;
};

// After the sizes, of which there is room for 96 or for 128, come the pages of each class's spans.
static bool read_sizes(struct image *image, uint64_t addr, struct tcmalloc *ret)
{
    image_read(image, addr, ret->sizes, sizeof(ret->sizes));
    size_t last = 1;
    while (last + 1 < TCMALLOC_MAX_CLASSES && ret->sizes[last + 1] > ret->sizes[last] &&
           ret->sizes[last] < LARGEST_CLASS_BYTES)
        last++;
    if (ret->sizes[0] || ret->sizes[1] != 8 || ret->sizes[last] != LARGEST_CLASS_BYTES)
        return false;
    ret->class_count = last + 1;
    for (uint64_t room = 96; room <= TCMALLOC_MAX_CLASSES; room += 32) {
        uint64_t pages = image_word(image, ALIGN_UP(addr + room * 4, 8) + last * 8);
        for (ret->page_shift = 12; room > last && ret->page_shift <= 18; ret->page_shift++) {
            if (pages == LARGEST_CLASS_BYTES >> ret->page_shift &&
                image_word(image, ALIGN_UP(addr + room * 4, 8) + 8))
                return true;
        }
    }
    return false;
}

static bool find_sizes(struct image *image, struct tcmalloc *tcmalloc)
{
    struct variables *variables = &tcmalloc->variables;
    variables_rewind(variables);
    for (uint64_t word; (word = variables_next(variables));) {
        if ((word == 8ULL << 32 && read_sizes(image, variables->addr, tcmalloc)) ||
            (word == (16ULL << 32 | 8) && read_sizes(image, variables->addr - 4, tcmalloc)))
            return true;
    }
    return false;
}

// Each has the number of its class.
static bool find_central_lists(struct image *image, struct tcmalloc *tcmalloc)
{
    struct variables *variables = &tcmalloc->variables;
    variables_rewind(variables);
    for (uint64_t word; (word = variables_next(variables));) {
        uint64_t first = variables->addr - word * TCMALLOC_CENTRAL_BYTES, class = word;
        while (word == tcmalloc->class_count - 1 && class &&
               image_word(image, first + class * TCMALLOC_CENTRAL_BYTES) == class)
            class --;
        if (!class) {
            tcmalloc->central_addr = first - offsetof(struct tcmalloc_central, class);
            return true;
        }
    }
    return false;
}

static struct tcmalloc_span read_span(struct walk *walk, uint64_t addr)
{
    struct tcmalloc_span span;
    memcpy(&span, reader_at(walk->records, addr, sizeof(span)), sizeof(span));
    return span;
}

static unsigned leaf_bits(const struct tcmalloc *tcmalloc)
{
    return (ADDRESS_BITS - tcmalloc->page_shift + 1) / 2;
}

static uint64_t find_map_with(struct walk *walk, uint64_t span_addr, size_t *tries)
{
    struct image *image = walk->records->image;
    struct variables *variables = &walk->tcmalloc.variables;
    uint64_t page = read_span(walk, span_addr).first_page, bits = leaf_bits(&walk->tcmalloc);
    variables_rewind(variables);
    for (uint64_t word; page && *tries < MAX_MAP_TRIES && (word = variables_next(variables));) {
        if (!tcmalloc_is_near(&walk->tcmalloc, variables->addr) || word % 8 ||
            !search_is_known(image, (struct range){word, word + (8ULL << bits)}))
            continue;
        if (image_word(image, word + page % (1ULL << bits) * 8) == span_addr)
            return variables->addr - (page >> bits) * 8;
    }
    ++*tries;
    return 0;
}

static uint64_t find_map(struct walk *walk)
{
    const struct tcmalloc *tcmalloc = &walk->tcmalloc;
    size_t tries = 0;
    for (uint64_t class = 1; class < tcmalloc->class_count; class ++) {
        struct tcmalloc_central central;
        uint64_t addr = tcmalloc->central_addr + class * TCMALLOC_CENTRAL_BYTES;
        image_read(walk->records->image, addr, &central, sizeof(central));
        uint64_t span = central.partial.next - addr < sizeof(central) ? central.full.next
                                                                      : central.partial.next;
        uint64_t map = span - addr < sizeof(central) ? 0 : find_map_with(walk, span, &tries);
        if (map)
            return map;
    }
    return 0;
}

// A thread takes slots off the list before it counts them, and counts them before it puts them
// back.
static bool add_slab(struct walk *walk, const struct tcmalloc_span *span, struct range pages)
{
    struct slabs *slabs = &walk->slabs;
    uint64_t bytes = pages.end - pages.start;
    if (span->class >= walk->tcmalloc.class_count)
        return false;
    uint64_t slot_bytes = span->class ? walk->tcmalloc.sizes[span->class] : bytes;
    struct slab *slab =
        slabs_add(slabs, (struct slab){pages.start, pages.end, pages.start, slot_bytes,
                                       .count = (uint32_t)(bytes / slot_bytes)});
    if (!slab || !span->class)
        return slab;
    if (!span->used_count) {
        memset(slabs_bits(slabs, slab), 0xff, (slab->count + 63) / 64 * sizeof(uint64_t));
        return true;
    }
    int64_t free_count = slabs_free_list(slabs, slab, span->free_list);
    if (free_count == (int64_t)slab->count - span->used_count ||
        (free_count >= 0 && (slabs->in_hand.count || slabs->heap->image->is_running)))
        return true;
    slabs->list.count--;
    return false;
}

static bool is_mapped_to(const struct walk *walk, uint64_t page, uint64_t span_addr)
{
    struct image *image = walk->records->image;
    unsigned bits = leaf_bits(&walk->tcmalloc);
    uint64_t leaf = image_word(image, walk->map + (page >> bits) * 8);
    return image_word(image, leaf + page % (1ULL << bits) * 8) == span_addr;
}

// The words for the pages between a span's first and last may be out of date.
static void add_span(struct walk *walk, uint64_t page, uint64_t addr)
{
    struct slabs *slabs = &walk->slabs;
    struct tcmalloc_span span = read_span(walk, addr);
    unsigned shift = walk->tcmalloc.page_shift;
    if (span.first_page != page)
        return;
    walk->span_count++;
    range_list_add(&slabs->heap->metadata, addr, addr + SPAN_BYTES);
    struct range pages = {page << shift, (page + span.page_count) << shift};
    bool is_in_hand = slabs_is_in_hand(slabs, (struct range){addr, addr + SPAN_BYTES});
    bool is_sound = span.page_count && span.page_count < 1ULL << (ADDRESS_BITS - shift) &&
                    (span.class || is_mapped_to(walk, page + span.page_count - 1, addr));
    if (!is_sound && is_in_hand)
        return; // it is being split or merged, and is left to be searched as a root
    if (is_sound && span.flags & 3)
        slabs_add_free_pages(slabs, pages);
    else if (!is_sound || !add_slab(walk, &span, pages))
        slabs_report(slabs, "tcmalloc's span", pages.start);
    else if (!span.class && is_in_hand)
        VEC_PUSH(&slabs->heap->doubtful, pages);
}

static void read_leaf(struct walk *walk, struct reader *reader, uint64_t leaf, uint64_t first_page)
{
    struct range range = {leaf, leaf + (8ULL << leaf_bits(&walk->tcmalloc))};
    AUTO(vec_freep) range_list data = {0};
    if (!search_is_known(reader->image, range)) {
        slabs_report(&walk->slabs, "tcmalloc's map", leaf);
        return;
    }
    VEC_PUSH(&walk->slabs.heap->metadata, range);
    image_find_data(reader->image, range, &data);
    VEC_FOREACH (part, &data) {
        for (uint64_t at = ALIGN_UP(part->start, 8); at < part->end; at += 8) {
            uint64_t span = reader_word(reader, at);
            if (span)
                add_span(walk, first_page + (at - leaf) / 8, span);
        }
    }
}

static void read_map(struct walk *walk)
{
    AUTO(freep) struct reader *reader = reader_new(walk->records->image);
    AUTO(intmap_clear) struct intmap seen = INTMAP_OF(char);
    struct variables *variables = &walk->tcmalloc.variables;
    unsigned bits = leaf_bits(&walk->tcmalloc);
    uint64_t map = walk->map, bytes = 8ULL << (ADDRESS_BITS - walk->tcmalloc.page_shift - bits);
    VEC_PUSH(&walk->slabs.heap->metadata, {map, map + bytes});
    variables_rewind(variables);
    for (uint64_t leaf; (leaf = variables_next(variables));) {
        bool is_new = false;
        if (variables->addr - map < bytes)
            intmap_insert(&seen, leaf >> bits | 1ULL << 63, &is_new);
        if (is_new)
            read_leaf(walk, reader, leaf, (variables->addr - map) / 8 << bits);
    }
}

// The record of a span that is gone still has an address in it. What hands them out has the rest
// of a piece, the size of that, a list of such records, and the number in use.
static void add_dead_spans(struct walk *walk)
{
    struct heap *heap = walk->slabs.heap;
    struct variables *variables = &walk->tcmalloc.variables;
    uint64_t margin = 4 * heap->image->threads.count, addr = 0;
    variables_rewind(variables);
    for (uint64_t word; !addr && (word = variables_next(variables));) {
        if (word < SPAN_PIECE_BYTES && word % SPAN_BYTES == SPAN_PIECE_BYTES % SPAN_BYTES &&
            tcmalloc_is_near(&walk->tcmalloc, variables->addr) &&
            (uint32_t)image_word(heap->image, variables->addr + 16) - walk->span_count + margin <=
                2 * margin)
            addr = image_word(heap->image, variables->addr + 8);
    }
    for (uint64_t count = 1, met = 0; addr && addr != met && count < MAX_DEAD_SPANS; count++) {
        struct tcmalloc_span span = read_span(walk, addr);
        if (!span.page_count || span.next || span.previous)
            return;
        range_list_add(&heap->metadata, addr, addr + SPAN_BYTES);
        met = count & (count - 1) ? met : addr; // which a loop comes back to
        addr = span.first_page;
    }
}

static bool is_extension_table(const struct statics *statics, uint64_t table)
{
    static const char class_name[] = "15MallocExtension";
    char name[sizeof(class_name)];
    uint64_t type = image_word(statics->image, table - 8);
    return statics_read(statics, image_word(statics->image, type + 8), name, sizeof(name)) &&
           memcmp(name, class_name, sizeof(name)) == 0;
}

// Some versions lose one of their first objects, which is no leak of the program's.
static void excuse_own_leak(struct walk *walk)
{
    struct slabs *slabs = &walk->slabs;
    AUTO(statics_free) struct statics statics = {.image = slabs->heap->image};
    uint64_t last = 0;
    VEC_FOREACH (slab, &slabs->list) {
        for (uint64_t i = 0; slab->slot_bytes == 8 && i < EARLY_SLOTS; i++) {
            uint64_t addr = slab->first + i * 8, table = reader_word(slabs->reader, addr);
            if (tcmalloc_is_near(&walk->tcmalloc, table) && table != TAKE_LEAVING(last, table) &&
                is_extension_table(&statics, table))
                slabs_set_aside(slabs, addr, &slabs->heap->metadata);
        }
    }
}

static void walk_free(struct walk *walk)
{
    slabs_free(&walk->slabs);
    variables_free(&walk->tcmalloc.variables);
    free(walk->records);
}

static struct error *walk_tcmalloc(struct heap *heap)
{
    AUTO(walk_free) struct walk walk = {.records = reader_new(heap->image)};
    variables_read(heap->image, &walk.tcmalloc.variables);
    if (!find_sizes(heap->image, &walk.tcmalloc) ||
        !find_central_lists(heap->image, &walk.tcmalloc))
        return NULL;
    walk.map = find_map(&walk);
    uint64_t central = walk.tcmalloc.central_addr;
    VEC_PUSH(&heap->metadata,
             {central, central + walk.tcmalloc.class_count * TCMALLOC_CENTRAL_BYTES});
    if (!walk.map)
        return NULL;
    slabs_init(&walk.slabs, heap, NULL);
    read_map(&walk);
    add_dead_spans(&walk);
    slabs_index(&walk.slabs);
    tcmalloc_empty_caches(&walk.slabs, &walk.tcmalloc);
    excuse_own_leak(&walk);
    slabs_finish(&walk.slabs);
    return NULL;
}

const struct heap_walker heap_walker_tcmalloc = {"tcmalloc", walk_tcmalloc, false};
