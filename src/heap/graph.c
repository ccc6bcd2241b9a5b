#include "heap/graph.h"

#include "base/parallel.h"

#define STRING_BUFFER_BYTES 16

uint32_t graph_edge_to(const struct graph *graph, uint64_t pointer)
{
    uint32_t block = heap_find(graph->heap, pointer);
    if (block == HEAP_NO_BLOCK || pointer == graph->heap->blocks.items[block].start)
        return block;
    return kinds_is_entrance(graph->kinds, graph->heap, block, pointer) ? block
                                                                        : block | GRAPH_INTERIOR;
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
    // A small vector of six pointers would look the same.
    return words[1] != 6 || heap_find(heap, words[2]) == HEAP_NO_BLOCK;
}

bool graph_is_in_short_string(const struct heap *heap, uint64_t addr)
{
    uint64_t words[5], word_addr = ALIGN_DOWN(addr, 8);
    image_read(heap->image, word_addr - 24, words, sizeof(words));
    return is_short_string(heap, word_addr - 8, words) ||
           is_short_string(heap, word_addr, words + 1);
}

// It is read again only if a word before this one points at it, or is not at hand.
static bool is_stale(const struct heap *heap, const struct reader *reader, uint64_t addr,
                     uint64_t first_addr)
{
    uint64_t before[3];
    if (addr < first_addr + 16)
        return false;
    if (addr < reader->addr + sizeof(before))
        return graph_is_in_short_string(heap, addr);
    memcpy(before, reader->buffer + (addr - reader->addr) - sizeof(before), sizeof(before));
    return ((before[0] == addr - 8 && before[1] < STRING_BUFFER_BYTES) ||
            (before[1] == addr && before[2] < STRING_BUFFER_BYTES)) &&
           graph_is_in_short_string(heap, addr);
}

static void scan_words(const struct graph *graph, struct reader *reader, struct range range,
                       graph_visitor *visit, void *context)
{
    const range_list *blocks = &graph->heap->blocks;
    uint64_t lowest = blocks->items[0].start, span = blocks->items[blocks->count - 1].end - lowest;
    for (uint64_t addr = ALIGN_UP(range.start, 8); addr < range.end && range.end - addr >= 8;) {
        size_t count = MIN(range.end - addr, READER_MAX_BYTES) / 8;
        const uint8_t *words = reader_at(reader, addr, count * 8);
        for (size_t i = 0; i < count; i++, addr += 8) {
            uint64_t word;
            memcpy(&word, words + i * 8, sizeof(word));
            uint32_t edge = word - lowest < span ? graph_edge_to(graph, word) : HEAP_NO_BLOCK;
            if (edge != HEAP_NO_BLOCK && !is_stale(graph->heap, reader, addr, range.start))
                visit(context, addr, word, edge);
        }
    }
}

void graph_scan(const struct graph *graph, struct reader *reader, struct range range,
                graph_visitor *visit, void *context)
{
    if (!graph->heap->blocks.count)
        return;
    if (range.end - range.start <= READER_MAX_BYTES) {
        scan_words(graph, reader, range, visit, context);
        return;
    }
    AUTO(vec_freep) range_list data = {0};
    image_find_data(reader->image, range, &data);
    VEC_FOREACH (part, &data)
        scan_words(graph, reader, *part, visit, context);
}

struct source_block {
    index_list *edges;
    uint32_t block, last_edge;
};

static void add_edge(void *context, uint64_t addr __attribute__((unused)),
                     uint64_t pointer __attribute__((unused)), uint32_t edge)
{
    struct source_block *source = context;
    if ((edge & ~GRAPH_INTERIOR) != source->block && edge != source->last_edge)
        VEC_PUSH(source->edges, source->last_edge = edge);
}

static void work(void *context)
{
    struct graph *graph = context;
    const range_list *blocks = &graph->heap->blocks;
    AUTO(freep) struct reader *reader = reader_new(graph->heap->image);
    AUTO(vec_freep) index_list edges = {0};

    for (size_t batch; (batch = graph->next_batch++) * GRAPH_BATCH_BLOCKS < blocks->count;) {
        size_t end = MIN((batch + 1) * GRAPH_BATCH_BLOCKS, blocks->count);
        edges.count = 0;
        for (size_t block = batch * GRAPH_BATCH_BLOCKS; block < end; block++) {
            struct source_block source = {&edges, (uint32_t)block, HEAP_NO_BLOCK};
            graph_scan(graph, reader, blocks->items[block], add_edge, &source);
            graph->ends[block] = (uint32_t)MIN(edges.count, UINT32_MAX);
        }
        uint32_t *exact = xcalloc(edges.count + 1, sizeof(*exact));
        if (edges.count)
            memcpy(exact, edges.items, edges.count * sizeof(*exact));
        graph->batches[batch] = (index_list){exact, edges.count, edges.count + 1};
    }
}

void graph_build(const struct heap *heap, const struct kinds *kinds, struct graph *ret)
{
    *ret = (struct graph){
        .heap = heap,
        .kinds = kinds,
        .batches = xcalloc(heap->blocks.count / GRAPH_BATCH_BLOCKS + 1, sizeof(index_list)),
        .ends = xcalloc(heap->blocks.count + 1, sizeof(uint32_t)),
    };
    parallel_run(parallel_core_count(), work, ret);
}

void graph_free(struct graph *graph)
{
    for (size_t i = 0; graph->batches && i <= graph->heap->blocks.count / GRAPH_BATCH_BLOCKS; i++)
        free(graph->batches[i].items);
    free(TAKE(graph->batches));
    free(TAKE(graph->ends));
}
