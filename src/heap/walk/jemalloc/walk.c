// Goes through the leaves of the tree, which have a word for each page: the address of its extent,
// and a copy of the extent's size class and kind. The two must agree, and so must a slab's bitmap
// and its count of free slots. The layout is the one under which they do.
#include "heap/walk/jemalloc/jemalloc.h"
#include "heap/walk/search.h"
#include "heap/walk/walker.h"

#define BASE_ALIGNMENT (2 * MIB)
#define PAGE_BYTES 4096ULL
#define LEAF_PAGES (1ULL << 18)
#define LEAF_BYTES (LEAF_PAGES * 8)
#define EXTENT_MASK ((1ULL << 48) - 64) // in a leaf's word
#define SLAB_BIT (1U << 12)
#define ARENA_MASK 0xfffU
#define STATE_ACTIVE 0
#define MAX_SLOTS 512
#define MAX_CLASS 200 // beyond any that fits in memory; what is not in use has a higher one
#define SAMPLED_PAGES 4096
#define MAX_LEAVES 4096
#define MAX_STRAY_WORDS 64 // after which a leaf with no extent is none

struct base_head {
    uint64_t bytes, next, bits, unused_addr, unused_bytes;
};

struct extent {
    uint64_t bits, addr, size_field, links[5];
    uint64_t free_bits[MAX_SLOTS / 64];
};

// After the state come 8 bits of size class, and 10 that count the free slots.
static const struct layout {
    unsigned state_shift, class_shift;
    uint64_t quantum; // redis asks for 8
} layouts[] = {{17, 20, 16}, {17, 20, 8}, {16, 18, 16}, {16, 18, 8}};

struct page {
    uint64_t addr, entry;
};

struct walk {
    struct slabs slabs;
    VEC(struct page) pages; // the first that each word of a run stands for
    range_list leaves;
    const struct layout *layout;
    uint64_t pad_bytes; // that let a large block start anywhere in its first page
    bool arenas[ARENA_MASK + 1];
};

void jemalloc_find_base(struct image *image, range_list *found)
{
    VEC_FOREACH (extent, &image->extents) {
        for (uint64_t addr = ALIGN_UP(extent->start, BASE_ALIGNMENT);
             addr >= extent->start && addr < extent->end; addr += BASE_ALIGNMENT) {
            struct base_head head;
            if (image_read(image, addr, &head, sizeof(head)) && head.bytes &&
                head.bytes % BASE_ALIGNMENT == 0 && head.next % BASE_ALIGNMENT == 0 &&
                head.unused_addr - addr <= head.bytes && addr + head.bytes > addr &&
                head.unused_addr + head.unused_bytes == addr + head.bytes)
                VEC_PUSH(found, {addr, addr + head.bytes});
        }
    }
}

// The sizes go up by the quantum, and then in four steps to each power of two.
static uint64_t class_bytes(const struct layout *layout, uint64_t class)
{
    if (layout->quantum > 8 && class -- == 0)
        return 8;
    if (class < 4)
        return (class + 1) * layout->quantum;
    return (class % 4 + 5) * layout->quantum << (class / 4 - 1);
}

static struct extent read_extent(struct walk *walk, uint64_t entry)
{
    struct extent extent;
    memcpy(&extent, reader_at(walk->slabs.reader, entry & EXTENT_MASK, sizeof(extent)),
           sizeof(extent));
    return extent;
}

static struct range pages_of(const struct extent *extent)
{
    uint64_t start = ALIGN_DOWN(extent->addr, PAGE_BYTES);
    return (struct range){start, start + ALIGN_DOWN(extent->size_field, PAGE_BYTES)};
}

// Which GiB a leaf stands for is told by the first extent that starts where the leaf has it.
static void read_leaf(struct walk *walk, uint64_t leaf)
{
    struct heap *heap = walk->slabs.heap;
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(vec_freep) range_list data = {0};
    image_find_data(heap->image, (struct range){leaf, leaf + LEAF_BYTES}, &data);
    size_t first = walk->pages.count;
    uint64_t origin = UINT64_MAX, last = 0;
    VEC_FOREACH (part, &data) {
        for (uint64_t at = ALIGN_UP(part->start, 8); at < part->end; at += 8) {
            uint64_t entry = reader_word(reader, at), offset = (at - leaf) / 8 * PAGE_BYTES;
            if (!(entry & EXTENT_MASK) || (entry & EXTENT_MASK) == last)
                continue;
            last = entry & EXTENT_MASK;
            VEC_PUSH(&walk->pages, {offset, entry});
            if (origin != UINT64_MAX)
                continue;
            struct extent extent = read_extent(walk, entry);
            struct range pages = pages_of(&extent);
            if (heap_lists(&heap->metadata, last) && pages.start && pages.end > pages.start &&
                pages.start % (LEAF_PAGES * PAGE_BYTES) == offset &&
                !heap_lists(&heap->metadata, pages.start))
                origin = pages.start - offset;
            else if (walk->pages.count - first > MAX_STRAY_WORDS)
                break;
        }
    }
    if (origin == UINT64_MAX)
        walk->pages.count = first;
    else
        VEC_PUSH(&walk->leaves, {leaf, leaf + LEAF_BYTES});
    for (size_t i = first; i < walk->pages.count; i++)
        walk->pages.items[i].addr += origin;
}

// The root is a variable, and so has the leaves in order of address.
static void find_leaves(struct walk *walk)
{
    struct heap *heap = walk->slabs.heap;
    AUTO(variables_free) struct variables variables;
    variables_read(heap->image, &variables);
    for (uint64_t word; walk->leaves.count < MAX_LEAVES && (word = variables_next(&variables));) {
        struct range leaf = {word, word + LEAF_BYTES};
        bool is_new = word % 64 == 0 && heap_lists(&heap->metadata, word) &&
                      !heap_lists(&heap->metadata, variables.addr) &&
                      range_list_overlap(&heap->metadata, leaf, 0) == LEAF_BYTES;
        for (size_t i = 0; is_new && i < walk->leaves.count; i++)
            is_new = word < walk->leaves.items[i].start || word >= walk->leaves.items[i].end;
        if (is_new)
            read_leaf(walk, word);
    }
    range_list_join(&walk->leaves);
}

static uint64_t state_of(const struct layout *layout, const struct extent *extent)
{
    return (extent->bits & ((1ULL << layout->class_shift) - 1)) >> layout->state_shift;
}

// Describes an extent that is in use. The count is 0 unless it checks out.
static struct slab slab_of(const struct layout *layout, const struct extent *extent, uint64_t entry)
{
    struct range pages = pages_of(extent);
    uint64_t class = entry >> 48, bytes = pages.end - pages.start;
    struct slab slab = {pages.start, pages.end, extent->addr, .count = 0};
    if (class > MAX_CLASS || class != (extent->bits >> layout->class_shift & 0xff) ||
        state_of(layout, extent) != STATE_ACTIVE || !(entry & 1) != !(extent->bits & SLAB_BIT))
        return slab;
    slab.slot_bytes = class_bytes(layout, class);
    if (!(entry & 1)) {
        slab.count = 1;
        return slab;
    }

    uint64_t count = bytes / slab.slot_bytes, free_count = 0;
    for (size_t i = 0; count <= MAX_SLOTS && i * 64 < count; i++)
        free_count += (uint64_t)__builtin_popcountll(extent->free_bits[i]);
    if (count <= MAX_SLOTS && free_count == (extent->bits >> (layout->class_shift + 8) & 0x3ff))
        slab.count = (uint32_t)count;
    return slab;
}

// By default a slab is the fewest pages that its slots fill exactly.
static bool has_usual_size(const struct slab *slab, uint64_t entry)
{
    uint64_t bytes = slab->end - slab->start;
    uint64_t common = MIN(slab->slot_bytes & -slab->slot_bytes, PAGE_BYTES);
    if (entry & 1)
        return bytes == slab->slot_bytes / common * PAGE_BYTES;
    return bytes > slab->slot_bytes / 5 * 4 && bytes <= slab->slot_bytes + PAGE_BYTES;
}

// From 5.3 a free extent's word keeps the class that it had.
static void choose_layout(struct walk *walk)
{
    int64_t scores[ARRAY_SIZE(layouts)] = {0}, best = 0;
    size_t step = walk->pages.count / SAMPLED_PAGES + 1;
    for (size_t i = 0; i < walk->pages.count; i++) {
        uint64_t entry = walk->pages.items[i].entry;
        if (entry >> 48 > MAX_CLASS || (entry & 1 && i % step))
            continue;
        struct extent extent = read_extent(walk, entry);
        if (extent.addr % PAGE_BYTES)
            walk->pad_bytes = PAGE_BYTES;
        for (size_t k = 0; k < ARRAY_SIZE(layouts); k++) {
            struct slab slab = slab_of(&layouts[k], &extent, entry);
            if (state_of(&layouts[k], &extent) == STATE_ACTIVE)
                scores[k] += slab.count && has_usual_size(&slab, entry) ? 1 : -1;
        }
    }
    for (size_t k = 0; k < ARRAY_SIZE(layouts); k++) {
        if (scores[k] > best) {
            best = scores[k];
            walk->layout = &layouts[k];
        }
    }
}

// A slab that is in hand may be between the update of its bitmap and that of its count.
static bool add_slab(struct walk *walk, const struct extent *extent, uint64_t entry,
                     bool is_in_hand)
{
    struct slab found = slab_of(walk->layout, extent, entry);
    uint64_t bytes = found.end - found.start;
    if (!found.count && is_in_hand && found.slot_bytes && bytes / found.slot_bytes <= MAX_SLOTS) {
        found.count = (uint32_t)(bytes / found.slot_bytes);
        VEC_PUSH(&walk->slabs.heap->doubtful, {found.start, found.end});
    }
    if (!(entry & 1)) // from 5.3.1 it may be smaller than its class
        found.slot_bytes = MIN(found.slot_bytes, found.end - found.start - walk->pad_bytes);
    const struct slab *slab = found.count ? slabs_add(&walk->slabs, found) : NULL;
    if (slab && entry & 1)
        memcpy(slabs_bits(&walk->slabs, slab), extent->free_bits,
               (slab->count + 63) / 64 * sizeof(uint64_t));
    if (slab)
        walk->arenas[extent->bits & ARENA_MASK] = true;
    return slab;
}

// One that is being taken, freed, split or merged is active, and has no class.
static bool is_changing(const struct walk *walk, const struct extent *extent, uint64_t entry)
{
    return entry >> 48 > MAX_CLASS ||
           (extent->bits >> walk->layout->class_shift & 0xff) > MAX_CLASS;
}

static void add_extent(struct walk *walk, const struct page *page)
{
    struct slabs *slabs = &walk->slabs;
    struct extent extent = read_extent(walk, page->entry);
    struct range pages = pages_of(&extent);
    if (page->addr > pages.start && page->addr < pages.end)
        return; // it starts in the leaf before

    uint64_t addr = page->entry & EXTENT_MASK;
    bool is_in_hand = slabs_is_in_hand(slabs, (struct range){addr, addr + sizeof(extent)});
    bool is_placed = pages.start == page->addr && pages.end > pages.start &&
                     !range_list_overlap(&slabs->heap->metadata, pages, 0);
    if (is_placed && state_of(walk->layout, &extent) != STATE_ACTIVE) {
        slabs_add_free_pages(slabs, pages);
    } else if (is_placed && add_slab(walk, &extent, page->entry, is_in_hand)) {
        if (is_in_hand && !(page->entry & 1))
            VEC_PUSH(&slabs->heap->doubtful, pages);
    } else if (is_placed && slabs->in_hand.count && is_changing(walk, &extent, page->entry)) {
        VEC_PUSH(&slabs->heap->doubtful, pages);
        slabs_add_free_pages(slabs, pages);
    } else if (!is_in_hand) {
        slabs_report(slabs, "jemalloc's extent", page->addr);
    }
}

static void walk_free(struct walk *walk)
{
    slabs_free(&walk->slabs);
    free(walk->pages.items);
    free(walk->leaves.items);
}

static struct error *walk_jemalloc(struct heap *heap)
{
    jemalloc_find_base(heap->image, &heap->metadata);
    if (!heap->metadata.count)
        return NULL;
    AUTO(walk_free) struct walk walk = {.layout = NULL};
    slabs_init(&walk.slabs, heap, &heap->metadata);
    find_leaves(&walk);
    choose_layout(&walk);
    if (!walk.layout)
        return NULL;

    VEC_FOREACH (page, &walk.pages)
        add_extent(&walk, page);
    for (size_t i = 0; i < ARRAY_SIZE(walk.arenas); i++)
        heap->arena_count += walk.arenas[i];
    slabs_index(&walk.slabs);

    AUTO(vec_freep) range_list tables = {0};
    VEC_FOREACH (range, &heap->metadata)
        range_list_add_except(&tables, *range, &walk.leaves);
    jemalloc_empty_caches(&walk.slabs, &tables, walk.layout->class_shift == layouts[0].class_shift);
    slabs_finish(&walk.slabs);
    return NULL;
}

const struct heap_walker heap_walker_jemalloc = {"jemalloc", walk_jemalloc, true};
