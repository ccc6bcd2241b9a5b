#include "heap/disguised.h"

#include <pthread.h>

#include "base/parallel.h"

#define ADDRESS_BYTES 6
#define LOW_TAGS 8
#define NODE_WORDS 8   // around the place that is pointed at, in which its own links are sought
#define WORDS_BEFORE 3 // of those
#define NODE_REACH 40  // by which a link back may miss the link that led here
#define PIECES (sizeof(((struct disguised *)0)->pieces) * 8)
#define MAX_GAP_BYTES 64
#define MAX_RUN_BYTES (8 * KIB)
#define GROUP_BYTES 16 // of a Swiss table's control bytes

struct disguised *disguised_new(const struct graph *graph)
{
    struct disguised *search = xzalloc(sizeof(*search));
    search->heap = graph->heap;
    search->graph = graph;
    search->top_byte = -1;
    search->states = xzalloc(graph->heap->blocks.count + 1);
    return search;
}

void disguised_free(struct disguised *search)
{
    if (search)
        free(search->states);
    free(search);
}

void disguised_seek(struct disguised *search, uint32_t block)
{
    struct range range = heap_block(search->heap, block);
    search->states[block] = DISGUISED_SOUGHT;
    for (uint64_t piece = range.start / KIB;
         piece <= MIN(range.end / KIB, range.start / KIB + PIECES); piece++)
        search->pieces[piece % PIECES / 64] |= 1ULL << piece % 64;
    for (uint64_t region = range.start >> 32; region <= range.end >> 32; region++) {
        int top_byte = (uint8_t)(region >> 8);
        search->regions[(uint16_t)region] = true;
        search->top_byte = search->top_byte < 0 || search->top_byte == top_byte ? top_byte : 0;
    }
}

// Rust's tables are held by their control bytes, which follow the entries: one for each, a power
// of two of them, and then a copy of the first few.
static bool is_swiss_table(const struct heap *heap, struct range block, uint64_t pointer)
{
    struct image *image = heap->image;
    uint64_t slack = heap_class_slack(heap, heap_find(heap, pointer)) + 24;
    uint64_t tail = block.end - pointer, count = 4;
    if (pointer % GROUP_BYTES || tail < count + GROUP_BYTES)
        return false;
    while (2 * count + GROUP_BYTES <= tail && 2 * count <= pointer - block.start)
        count *= 2;
    for (; count >= 4; count /= 2) {
        uint8_t first[GROUP_BYTES], copy[GROUP_BYTES];
        size_t bytes = MIN(count, GROUP_BYTES), sound = 0, kinds = 0;
        if (tail - count - GROUP_BYTES > slack + (tail < MIN_PAGE_BYTES / 8 ? 0 : MIN_PAGE_BYTES))
            return false;
        image_read(image, pointer, first, bytes);
        image_read(image, pointer + MAX(count, GROUP_BYTES), copy, bytes);
        for (size_t i = 0; i < bytes; i++) {
            sound += first[i] == copy[i] && (first[i] <= 0x80 || first[i] == 0xff);
            kinds += first[i] != 0;
        }
        if (sound == bytes && kinds)
            return true;
    }
    return false;
}

static bool is_same_place(const struct heap *heap, struct range block, uint64_t pointer,
                          uint64_t other)
{
    uint32_t index = heap_find(heap, other);
    return index != HEAP_NO_BLOCK && heap_block(heap, index).start != block.start &&
           other - heap_block(heap, index).start == pointer - block.start;
}

// A node that is part of a larger object links back, as in a tree or a ring, or on to the same
// place in another object, as in a list. A block that was aligned by hand keeps its own start.
static bool is_borne_out(const struct heap *heap, struct range block, uint64_t addr,
                         uint64_t pointer)
{
    uint64_t words[NODE_WORDS], node = ALIGN_DOWN(pointer, 8), first = node - WORDS_BEFORE * 8ULL;
    if (is_same_place(heap, block, pointer, addr))
        return true;
    image_read(heap->image, first, words, sizeof(words));
    for (size_t i = 0; i < NODE_WORDS; i++) {
        if (first + i * 8 >= block.start && first + i * 8 < block.end &&
            (words[i] & DISGUISED_ADDRESS_MASK) - addr + NODE_REACH <= 2ULL * NODE_REACH)
            return true;
    }
    return is_same_place(heap, block, pointer, words[WORDS_BEFORE]) ||
           (pointer % 16 == 0 && pointer - block.start <= MIN_PAGE_BYTES &&
            words[WORDS_BEFORE - 1] == block.start) ||
           is_swiss_table(heap, block, pointer);
}

// Numbers and text pass for low addresses too easily to be given the benefit of a tag.
static bool leads_to(const struct disguised *search, uint64_t addr, uint64_t word, uint32_t block)
{
    const struct heap *heap = search->heap;
    struct range range = heap_block(heap, block);
    uint64_t pointer = word & DISGUISED_ADDRESS_MASK;
    bool is_low = pointer <= UINT32_MAX;
    if ((is_low && word != pointer) || graph_is_dead(search->graph, addr))
        return false;
    if (pointer - range.start < (is_low && addr % 8 ? 1 : LOW_TAGS))
        return true;
    return (!is_low || addr % 8 == 0) &&
           (kinds_is_entrance(search->graph->kinds, heap, block, pointer) ||
            (addr % 8 == 0 && is_borne_out(heap, range, addr, pointer)));
}

static void scan_bytes(const struct disguised *search, struct reader *reader, struct range range,
                       uint32_t source, graph_links *finds)
{
    uint64_t lowest = heap_bounds(search->heap).start;
    for (uint64_t addr = range.start; addr + ADDRESS_BYTES <= range.end;) {
        size_t count = MIN(range.end - addr - ADDRESS_BYTES + 1, READER_MAX_BYTES - 8);
        const uint8_t *bytes = reader_at(reader, addr, count + 7);
        const uint8_t *tops = bytes + ADDRESS_BYTES - 1;
        for (size_t i = 0; i < count; i++) {
            const uint8_t *top =
                search->top_byte > 0 ? memchr(tops + i, search->top_byte, count - i) : tops + i;
            if (!top)
                break;
            i = (size_t)(top - tops);
            uint64_t word;
            memcpy(&word, bytes + i, sizeof(word));
            if (!search->regions[(uint16_t)(word >> 32)] ||
                (word & DISGUISED_ADDRESS_MASK) < lowest ||
                !(search->pieces[word / KIB % PIECES / 64] >> word / KIB % 64 & 1))
                continue;
            uint32_t block = heap_find(search->heap, word & DISGUISED_ADDRESS_MASK);
            if (block != HEAP_NO_BLOCK && block != source &&
                search->states[block] == DISGUISED_SOUGHT &&
                leads_to(search, addr + i, word, block))
                VEC_PUSH(finds, {addr + i, source, block});
        }
        addr += count;
    }
}

void disguised_scan(const struct disguised *search, struct reader *reader, struct range range,
                    uint32_t source, graph_links *finds)
{
    if (source != HEAP_NO_BLOCK && search->graph->kinds->of_blocks[source].is_exact)
        return;
    if (range.end - range.start <= READER_MAX_BYTES) {
        scan_bytes(search, reader, range, source, finds);
        return;
    }
    AUTO(vec_freep) range_list data = {0};
    image_find_data(reader->image, range, &data);
    VEC_FOREACH (part, &data)
        scan_bytes(search, reader, *part, source, finds);
}

void disguised_sift(struct disguised *search, struct reader *reader, const uint32_t *blocks,
                    size_t count)
{
    AUTO(vec_freep) graph_links finds = {0};
    for (const uint32_t *block = blocks; block < blocks + count; block++) {
        disguised_scan(search, reader, heap_block(search->heap, *block), *block, &finds);
        if (!TAKE_LEAVING(finds.count, 0))
            search->states[*block] = DISGUISED_BARREN;
    }
}

static bool may_be_source(const struct disguised *search, size_t block)
{
    return search->states[block] != DISGUISED_SOUGHT &&
           !search->graph->kinds->of_blocks[block].is_exact;
}

// Adjoining blocks are searched in one piece, and the few finds are then put down to theirs.
// Returns the block to go on with.
static size_t scan_run(const struct disguised *search, struct reader *reader, size_t first,
                       size_t limit, graph_links *finds)
{
    const struct heap *heap = search->heap;
    struct range run = heap_block(heap, first);
    size_t end = first + 1, kept = finds->count;
    if (!may_be_source(search, first))
        return end;
    for (; end < limit && may_be_source(search, end); end++) {
        struct range next = heap_block(heap, end);
        if (next.start - run.end > MAX_GAP_BYTES || next.end - run.start > MAX_RUN_BYTES)
            break;
        run.end = next.end;
    }
    disguised_scan(search, reader, run, HEAP_NO_BLOCK, finds);
    for (size_t i = kept; i < finds->count; i++) {
        struct graph_link link = finds->items[i];
        link.source = heap_find(heap, link.addr);
        if (link.source != HEAP_NO_BLOCK &&
            link.addr + ADDRESS_BYTES <= heap_block(heap, link.source).end)
            finds->items[kept++] = link;
    }
    finds->count = kept;
    return end;
}

struct job {
    const struct disguised *search;
    atomic_size_t next_batch;
    pthread_mutex_t lock;
    graph_links *finds;
};

static void work(void *context)
{
    struct job *job = context;
    const struct block_list *blocks = &job->search->heap->blocks;
    AUTO(freep) struct reader *reader = reader_new(job->search->heap->image);
    AUTO(vec_freep) graph_links finds = {0};
    for (size_t first; (first = job->next_batch++ * GRAPH_BATCH_BLOCKS) < blocks->count;) {
        size_t limit = MIN(first + GRAPH_BATCH_BLOCKS, blocks->count);
        while (first < limit)
            first = scan_run(job->search, reader, first, limit, &finds);
    }
    pthread_mutex_lock(&job->lock);
    VEC_APPEND(job->finds, finds.items, finds.count);
    pthread_mutex_unlock(&job->lock);
}

static int compare_finds(const void *a, const void *b)
{
    return COMPARE(((const struct graph_link *)a)->addr, ((const struct graph_link *)b)->addr);
}

void disguised_scan_held(const struct disguised *search, graph_links *finds)
{
    struct job job = {.search = search, .lock = PTHREAD_MUTEX_INITIALIZER, .finds = finds};
    parallel_run(parallel_core_count(), work, &job);
    VEC_SORT(finds, compare_finds);
}
