// Takes any aligned word for a pointer, but for those that are known to be left over in a string.
#include "heap/graph.h"

#define STRING_BUFFER_BYTES 16
#define ADDRESS_BYTES 6
#define TAG_BYTES 8 // within which of a block's start a pointer has a tag, or skips a header
#define MAX_STRING_BYTES 1024 // of a block whose tail is suspected
#define SLACK_BYTES 24        // that malloc may add to a string
#define REPEAT_BYTES 4096     // from this offset on, a pointer that repeats the last is left out
#define FETCHED_BYTES (8 * KIB)
#define ARRAY_BYTES 1024 // past which a block has its own targets fetched
#define INT_SPAN (2 * GIB)
#define MOST_SMALL_INT 255
#define MOST_ALIGNMENT (64 * KIB) // to which a program is taken to align a block by hand

// A small int that is stored over the low half of an old pointer leaves a nearly round address,
// such as @pointer, which lies in whichever large block spans it.
static bool is_half_overwritten(const struct heap *heap, uint32_t block, uint64_t pointer)
{
    return block != HEAP_NO_BLOCK && heap_block_bytes(heap, block) < INT_SPAN &&
           pointer - heap_block(heap, block).start > MOST_ALIGNMENT;
}

// Blocks that were made together lie together, so the neighbours of @near are tried first.
GRAPH_INLINE uint32_t find_target(const struct heap *heap, uint32_t near, uint64_t pointer)
{
    if (heap_is_collected(heap, pointer))
        return HEAP_NO_BLOCK;
    if (near && near + 1ULL < heap->blocks.count) {
        uint64_t before = heap_block(heap, near - 1).start;
        if (pointer == before || pointer == heap_block(heap, near + 1).start)
            return pointer == before ? near - 1 : near + 1;
    }
    uint32_t block = heap_find(heap, pointer);
    return pointer % INT_SPAN <= MOST_SMALL_INT && is_half_overwritten(heap, block, pointer)
               ? HEAP_NO_BLOCK
               : block;
}

GRAPH_INLINE struct graph_edge edge_to(const struct graph *graph, uint32_t block, uint64_t pointer)
{
    // Set field by field, it would be put together in memory, which stalls the load that follows.
    struct graph_edge edge;
    memcpy(&edge, &(uint64_t){0}, sizeof(edge));
    uint64_t into = pointer - heap_block(graph->heap, block).start;
    bool is_interior = into && !(pointer % 16 == 0 && heap_lists(&graph->heap->aligned, pointer)) &&
                       !kinds_is_entrance(graph->kinds, graph->heap, block, pointer);
    edge.target = block;
    edge.is_interior = is_interior;
    edge.strength = is_interior && into >= TAG_BYTES ? GRAPH_LOOSE : GRAPH_FIRM;
    edge.into = (uint16_t)MIN(into, GRAPH_FAR);
    return edge;
}

struct graph_edge graph_edge_to(const struct graph *graph, uint64_t pointer)
{
    uint32_t block = find_target(graph->heap, HEAP_NO_BLOCK, pointer);
    return block == HEAP_NO_BLOCK ? GRAPH_NO_EDGE : edge_to(graph, block, pointer);
}

// libstdc++'s string is a pointer, a length and 16 bytes, which it points at when the text fits.
// What follows the text there is whatever the memory held before.
static bool is_short_string(const struct heap *heap, uint64_t buffer_addr, const uint64_t words[4])
{
    const uint8_t *text = (const uint8_t *)&words[2];
    if (words[0] != buffer_addr || words[1] >= STRING_BUFFER_BYTES || text[words[1]])
        return false;
    for (size_t i = 0; i < words[1]; i++) {
        if (text[i] < '\t')
            return false;
    }
    // A small vector of so many pointers can look the same.
    uint32_t block = words[1] ? heap_find(heap, words[2]) : HEAP_NO_BLOCK;
    return block == HEAP_NO_BLOCK ||
           (words[1] != ADDRESS_BYTES && heap_block(heap, block).start != words[2]);
}

static bool is_in_short_string(const struct heap *heap, uint64_t addr)
{
    uint64_t words[5], word_addr = ALIGN_DOWN(addr, 8);
    image_read(heap->image, word_addr - 24, words, sizeof(words));
    return is_short_string(heap, word_addr - 8, words) ||
           is_short_string(heap, word_addr, words + 1);
}

bool graph_is_dead(const struct graph *graph, uint64_t addr)
{
    return range_list_overlap(&graph->dead, (struct range){addr, addr + 1}) ||
           (graph->has_cxx && is_in_short_string(graph->heap, addr));
}

// It is read again only if a word before this one points at it, or is not at hand.
static bool is_stale(const struct heap *heap, const struct reader *reader, uint64_t addr,
                     uint64_t first_addr)
{
    uint64_t before[3];
    if (addr < first_addr + 16)
        return false;
    if (addr < reader->addr + sizeof(before))
        return is_in_short_string(heap, addr);
    memcpy(before, reader->buffer + (addr - reader->addr) - sizeof(before), sizeof(before));
    return ((before[0] == addr - 8 && before[1] < STRING_BUFFER_BYTES) ||
            (before[1] == addr && before[2] < STRING_BUFFER_BYTES)) &&
           is_in_short_string(heap, addr);
}

// A long one keeps its capacity in the first half of that buffer, and nothing in the second.
static bool follows_long_string(const struct heap *heap, const uint8_t *word)
{
    uint64_t before[3];
    memcpy(before, word - sizeof(before), sizeof(before));
    uint64_t text = before[0], length = before[1], capacity = before[2];
    if (length > capacity || capacity < STRING_BUFFER_BYTES || capacity > UINT32_MAX)
        return false;
    uint32_t block = heap_find(heap, text);
    return block != HEAP_NO_BLOCK && heap_block(heap, block).start == text &&
           heap_block_bytes(heap, block) - capacity - 1 <= SLACK_BYTES + capacity / 4;
}

// Finding a far block takes two loads that miss the cache, one after the other. Those for the
// pointers at the start of @range are started together here, so that the scan finds them done.
void graph_fetch_targets(const struct heap *heap, struct reader *reader, struct range range)
{
    uint64_t start = ALIGN_UP(range.start, 8), lowest = heap_bounds(heap).start;
    uint64_t span = heap_bounds(heap).end - lowest;
    size_t words = MIN(range.end - MIN(start, range.end), FETCHED_BYTES) / 8, count = 0;
    const uint8_t *bytes = reader_at(reader, start, words * 8);
    uint64_t pointers[FETCHED_BYTES / 8];
    for (size_t i = 0; i < words; i++) {
        memcpy(&pointers[count], bytes + i * 8, 8);
        count += (pointers[count] - lowest < span) & (pointers[count] - start > FETCHED_BYTES);
    }
    const uint32_t *slots[FETCHED_BYTES / 8];
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(slots[i] = heap_slot_of(heap, pointers[i]) ?: heap->slots.items);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&heap->blocks.items[slots[i][0]]);
        __builtin_prefetch(&heap->blocks.items[slots[i][1]]);
    }
    __asm__ volatile(""); // or gcc takes this for a function that does nothing
}

GRAPH_INLINE uint64_t word_at(const uint8_t *words, size_t index)
{
    uint64_t word;
    memcpy(&word, words + index * 8, sizeof(word));
    return word;
}

// How many words come before the first that is from @lowest on and within @span of it.
GRAPH_INLINE size_t count_outside(const uint8_t *words, size_t count, uint64_t lowest,
                                  uint64_t span)
{
    size_t i = 0;
#pragma GCC unroll 4
    for (; i < count; i++) {
        if (word_at(words, i) - lowest < span)
            break;
    }
    return i;
}

GRAPH_INLINE void scan_words(const struct graph *graph, struct reader *reader, struct range range,
                             uint32_t near, graph_visitor *visit, void *context)
{
    uint64_t lowest = heap_bounds(graph->heap).start, span = heap_bounds(graph->heap).end - lowest;
    bool is_array = range.end - range.start > ARRAY_BYTES;
    uint64_t fetched_end = 0;
    for (uint64_t addr = ALIGN_UP(range.start, 8); addr < range.end && range.end - addr >= 8;) {
        size_t count = MIN(range.end - addr, READER_MAX_BYTES) / 8;
        const uint8_t *words = reader_at(reader, addr, count * 8);
        for (size_t i = 0; i < count; i++, addr += 8) {
            size_t skipped = count_outside(words + i * 8, count - i, lowest, span);
            addr += skipped * 8;
            if ((i += skipped) == count)
                break;
            uint64_t word = word_at(words, i);
            if (is_array && addr >= fetched_end) {
                fetched_end = addr + MIN((count - i) * 8, FETCHED_BYTES);
                graph_fetch_targets(graph->heap, reader, (struct range){addr, fetched_end});
            }
            uint32_t block = find_target(graph->heap, near, word);
            if (block == HEAP_NO_BLOCK ||
                (graph->has_cxx && is_stale(graph->heap, reader, addr, range.start)))
                continue;
            struct graph_edge edge = edge_to(graph, block, word);
            if (i >= 3 && follows_long_string(graph->heap, words + i * 8))
                edge.strength = GRAPH_STALE;
            visit(context, addr, word, edge);
        }
    }
}

void graph_scan(const struct graph *graph, struct reader *reader, struct range range,
                graph_visitor *visit, void *context)
{
    if (!graph->heap->blocks.count)
        return;
    AUTO(vec_freep) range_list data = {0};
    bool is_small = range.end - range.start <= READER_MAX_BYTES;
    if (!is_small)
        image_find_data(reader->image, range, &data);
    for (size_t i = 0; i < (is_small ? 1 : data.count); i++)
        scan_words(graph, reader, is_small ? range : data.items[i], HEAP_NO_BLOCK, visit, context);
}

struct source_block {
    const struct heap *heap;
    struct graph_writer *writer;
    uint32_t block;
    struct range range;
    bool is_string;
    uint64_t last_pointer;
};

static bool is_letter(uint8_t byte)
{
    return byte >= '\t' && byte < 0x7f;
}

// A string is written over the start of what the block held before. What stays of an old pointer,
// whole or with some letters in its low bytes, still leads into the heap.
static bool is_string(struct reader *reader, struct range block)
{
    size_t bytes = block.end - block.start, length = 0;
    if (bytes > MAX_STRING_BYTES)
        return false;
    const uint8_t *text = reader_at(reader, block.start, bytes);
    if (bytes > SLACK_BYTES && !is_letter(text[bytes - SLACK_BYTES - 1]))
        return false;
    while (length < bytes && is_letter(text[length]))
        length++;
    return length && length < bytes && !text[length] && bytes - length <= SLACK_BYTES;
}

GRAPH_INLINE void add_edge(void *context, uint64_t addr, uint64_t pointer, struct graph_edge edge)
{
    struct source_block *source = context;
    struct range range = source->range;
    if (edge.target == source->block ||
        (pointer == source->last_pointer && addr - range.start >= REPEAT_BYTES))
        return;
    bool is_peer = heap_block_bytes(source->heap, edge.target) == range.end - range.start;
    if (source->is_string && (edge.into || (!is_peer && addr != range.start)))
        edge.strength = GRAPH_STALE;
    else if (is_peer && edge.strength == GRAPH_LOOSE)
        edge.strength = GRAPH_FIRM;
    source->last_pointer = pointer;
    graph_write(source->writer, addr, edge);
}

static void add_far_edge(void *context, uint64_t addr, uint64_t pointer, struct graph_edge edge)
{
    add_edge(context, addr, pointer, edge);
}

/** A block of a running process, with the fields in it that an earlier reading has kept. */
struct running_block {
    struct source_block source;
    const struct graph *graph;
    const struct image_word *next, *end;
};

// A field that leads past the known blocks again stands for the one that it led to before. That
// address may have been used anew since, so any firm pointer to it counts for more.
static void add_fields_before(struct running_block *block, uint64_t addr)
{
    for (; block->next < block->end && block->next->addr < addr; block->next++) {
        struct graph_edge edge = graph_edge_to(block->graph, block->next->value);
        if (edge.strength == GRAPH_DEAD || edge.is_interior)
            continue;
        uint64_t now = image_word(block->graph->heap->image, block->next->addr);
        edge.strength = GRAPH_LOCAL;
        if (now && now != block->next->value)
            add_edge(&block->source, block->next->addr, block->next->value, edge);
    }
}

static void add_running_edge(void *context, uint64_t addr, uint64_t pointer, struct graph_edge edge)
{
    struct running_block *block = context;
    add_fields_before(block, addr);
    block->next += block->next < block->end && block->next->addr == addr;
    add_edge(&block->source, addr, pointer, edge);
}

// Tells whether the block has any such field.
static bool scan_running(const struct graph *graph, struct reader *reader,
                         struct source_block source)
{
    struct range range = source.range;
    const image_words *fields = &reader->image->first_fields;
    size_t first = SEARCH_FIRST(at, fields->count, fields->items[at].addr >= range.start);
    if (first == fields->count || fields->items[first].addr >= range.end)
        return false;
    struct running_block block = {source, graph, fields->items + first,
                                  fields->items + fields->count};
    graph_scan(graph, reader, range, add_running_edge, &block);
    add_fields_before(&block, range.end);
    return true;
}

void graph_scan_block(const struct graph *graph, struct reader *reader, uint32_t block,
                      struct graph_writer *writer)
{
    struct range range = heap_block(graph->heap, block);
    struct source_block source = {graph->heap, writer, block, range, is_string(reader, range), 0};
    if (reader->image->first_fields.count && scan_running(graph, reader, source))
        return;
    if (range.end - range.start <= READER_MAX_BYTES)
        scan_words(graph, reader, range, block, add_edge, &source);
    else
        graph_scan(graph, reader, range, add_far_edge, &source);
}
