// The tree has an entry for each page. Its shape follows from the width of an address on the
// machine that built it:
//
//     48 bits   a root and leaves; an entry is a word, with the extent's class in its spare bits
//     57 bits   a root, nodes and leaves; an entry has a second word for the class
#include "heap/walk/jemalloc/jemalloc.h"
#include "heap/walk/search.h"

#define BASE_ALIGNMENT (2 * MIB)
#define EXTENT_MASK ((1ULL << 48) - 64)
#define NO_NUMBER UINT64_MAX
#define MAX_TRIED_TABLES 65536
#define MAX_TREES 64
#define MAX_STRAY_LEAVES 8
#define MAX_STRAY_WORDS 64 // after which a leaf with no extent is none

struct base_head {
    uint64_t bytes, next, bits, unused_addr, unused_bytes;
};

static const struct shape {
    uint64_t root_entries, node_entries, leaf_pages, entry_bytes, page_bytes;
} narrow[] = {{1 << 18, 1, 1 << 18, 8, 4 * KIB},
              {1 << 17, 1, 1 << 17, 8, 16 * KIB},
              {1 << 16, 1, 1 << 16, 8, 64 * KIB}},
  wide = {1 << 15, 1 << 15, 1 << 15, 16, 4 * KIB};

struct search {
    struct heap *heap;
    struct reader *reader;
    struct jemalloc_trees *trees;
    size_t tried;
    bool has_passed_over; // a root that has other things than tables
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

// Whether it is in the base, and is not yet known to be part of a tree.
static bool may_be_table(const struct search *search, uint64_t addr, uint64_t bytes)
{
    struct range range = {addr, addr + bytes};
    return addr % 64 == 0 && heap_lists(&search->heap->metadata, addr) &&
           range_list_overlap(&search->heap->metadata, range) == bytes &&
           !range_list_overlap(&search->trees->tables, range);
}

// Returns the parts of it that have data. The caller frees them.
static range_list read_table(struct search *search, uint64_t addr, uint64_t bytes)
{
    range_list data = {0};
    if (may_be_table(search, addr, bytes) && ++search->tried <= MAX_TRIED_TABLES)
        image_find_data(search->heap->image, (struct range){addr, addr + bytes}, &data);
    return data;
}

static void add_table(struct search *search, uint64_t addr, uint64_t bytes)
{
    VEC_PUSH(&search->trees->tables, {addr, addr + bytes});
    range_list_join(&search->trees->tables);
}

// Which of all leaves it is, is told by an extent that starts where the leaf has it. A narrow entry
// is never a bare address.
static uint64_t number_of_leaf(struct search *search, const struct shape *shape, uint64_t leaf)
{
    const range_list *base = &search->heap->metadata;
    AUTO(vec_freep)
    range_list data = read_table(search, leaf, shape->leaf_pages * shape->entry_bytes);
    uint64_t last = 0, strays = 0;
    VEC_FOREACH (part, &data) {
        for (uint64_t at = part->start; at < part->end; at += shape->entry_bytes) {
            uint64_t entry = reader_word(search->reader, at), extent = entry & EXTENT_MASK;
            if (!extent || extent == TAKE_LEAVING(last, extent))
                continue;
            bool is_entry = heap_lists(base, extent) && (entry == extent) == (shape == &wide);
            uint64_t addr = is_entry ? image_word(search->heap->image, extent + 8) : 0;
            uint64_t page = addr / shape->page_bytes;
            if (addr && !heap_lists(base, addr) &&
                page % shape->leaf_pages == (at - leaf) / shape->entry_bytes)
                return page / shape->leaf_pages;
            if (++strays > MAX_STRAY_WORDS)
                return NO_NUMBER;
        }
    }
    return NO_NUMBER;
}

static uint64_t number_of_node(struct search *search, uint64_t node)
{
    AUTO(vec_freep) range_list data = read_table(search, node, wide.node_entries * 8);
    uint64_t strays = 0;
    VEC_FOREACH (part, &data) {
        for (uint64_t at = part->start; at < part->end && strays < MAX_STRAY_LEAVES; at += 8) {
            uint64_t leaf = reader_word(search->reader, at);
            uint64_t number = leaf ? number_of_leaf(search, &wide, leaf) : NO_NUMBER;
            if (number != NO_NUMBER && number % wide.node_entries == (at - node) / 8)
                return number / wide.node_entries;
            strays += leaf != 0;
        }
    }
    return NO_NUMBER;
}

static void read_leaf(struct search *search, const struct shape *shape, uint64_t leaf,
                      uint64_t number)
{
    uint64_t bytes = shape->leaf_pages * shape->entry_bytes;
    jemalloc_runs *runs = &search->trees->list.items[search->trees->list.count - 1].runs;
    AUTO(vec_freep) range_list data = read_table(search, leaf, bytes);
    VEC_FOREACH (part, &data) {
        for (uint64_t at = part->start; at < part->end; at += shape->entry_bytes) {
            uint64_t extent = reader_word(search->reader, at) & EXTENT_MASK;
            if (!extent)
                continue;
            uint64_t page = number * shape->leaf_pages + (at - leaf) / shape->entry_bytes;
            uint64_t addr = page * shape->page_bytes;
            if (runs->count && runs->items[runs->count - 1].extent_addr == extent)
                runs->items[runs->count - 1].last_addr = addr;
            else
                VEC_PUSH(runs, {addr, addr, extent,
                                reader_word(search->reader, at + shape->entry_bytes - 8)});
        }
    }
    if (data.count)
        add_table(search, leaf, bytes);
    else if (!may_be_table(search, leaf, bytes))
        search->trees->is_damaged = true;
}

static void read_node(struct search *search, uint64_t node, uint64_t number)
{
    AUTO(vec_freep) range_list data = read_table(search, node, wide.node_entries * 8);
    AUTO(freep) struct reader *reader = reader_new(search->heap->image);
    VEC_FOREACH (part, &data) {
        for (uint64_t at = part->start; at < part->end; at += 8) {
            uint64_t leaf = reader_word(reader, at);
            if (leaf)
                read_leaf(search, &wide, leaf, number * wide.node_entries + (at - node) / 8);
        }
    }
    if (data.count)
        add_table(search, node, wide.node_entries * 8);
    else
        search->trees->is_damaged = true;
}

// Takes a copy of @variables, so as to keep their place.
static void read_root(struct search *search, struct variables variables, const struct shape *shape,
                      uint64_t root)
{
    VEC_PUSH(&search->trees->list, {shape == &wide, shape->page_bytes, .runs = {0}});
    variables_rewind(&variables);
    for (uint64_t word; (word = variables_next(&variables));) {
        uint64_t number = (variables.addr - root) / 8;
        if (number < shape->root_entries && shape == &wide)
            read_node(search, word, number);
        else if (number < shape->root_entries)
            read_leaf(search, shape, word, number);
    }
}

static bool has_only_tables(struct search *search, const struct shape *shape, uint64_t root)
{
    uint64_t bytes = shape == &wide ? wide.node_entries * 8 : shape->leaf_pages * 8;
    AUTO(vec_freep) range_list data = {0};
    image_find_data(search->heap->image, (struct range){root, root + shape->root_entries * 8},
                    &data);
    VEC_FOREACH (part, &data) {
        for (uint64_t at = part->start; at < part->end; at += 8) {
            uint64_t table = reader_word(search->reader, at);
            if (table && !may_be_table(search, table, bytes))
                return false;
        }
    }
    return true;
}

static void read_roots(struct search *search, struct variables variables, bool must_be_sound)
{
    const range_list *base = &search->heap->metadata;
    for (uint64_t word;
         search->trees->list.count < MAX_TREES && (word = variables_next(&variables));) {
        if (!heap_lists(base, word) || heap_lists(base, variables.addr))
            continue;
        const struct shape *shape = narrow;
        uint64_t number = number_of_leaf(search, shape, word);
        while (number == NO_NUMBER && ++shape < narrow + ARRAY_SIZE(narrow))
            number = number_of_leaf(search, shape, word);
        if (number == NO_NUMBER) {
            shape = &wide;
            number = number_of_node(search, word);
        }
        uint64_t root = variables.addr - number * 8;
        if (number >= shape->root_entries)
            continue;
        if (!must_be_sound || has_only_tables(search, shape, root))
            read_root(search, variables, shape, root);
        else
            search->has_passed_over = true;
    }
}

// A root is a variable. Each thread caches the addresses of leaves too, and the first thread's
// storage may adjoin a library's variables. So a sound root has first claim to a leaf.
void jemalloc_read_trees(struct heap *heap, struct jemalloc_trees *ret)
{
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(variables_free) struct variables variables;
    variables_read(heap->image, &variables);
    struct search search = {heap, reader, ret, .tried = 0};
    read_roots(&search, variables, true);
    if (search.has_passed_over)
        read_roots(&search, variables, false);
}

void jemalloc_trees_free(struct jemalloc_trees *trees)
{
    VEC_FOREACH (tree, &trees->list)
        free(tree->runs.items);
    free(trees->list.items);
    free(trees->tables.items);
}
