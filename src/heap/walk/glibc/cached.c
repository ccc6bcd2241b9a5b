// A thread's cache is itself a chunk: a count for each size, and then the heads of the lists.
#include "heap/walk/glibc/glibc.h"
#include "heap/walk/search.h"

#define SMALL_BINS 64
#define MAX_BINS 76
#define MAX_STEPS_IN_GAPS 16
#define TLS_REACH (64 * KIB) // within which of the thread pointer libc's variables are sought

static const struct tcache_layout {
    uint64_t chunk_bytes;
    size_t bins, count_bytes;
    bool counts_room; // rather than entries
} layouts[] = {
    {0x250, SMALL_BINS, 1, false}, // 2.26
    {0x290, SMALL_BINS, 2, false}, // 2.30
    {0x300, MAX_BINS, 2, true},    // 2.42
};

struct search {
    struct heap *heap;
    struct reader *reader;
    const range_list *gaps;
    uint8_t *removed; // by block
};

// A chunk is 16 bytes larger than was asked for if the rest was too small to split off.
static const struct tcache_layout *layout_of(struct range block)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        if (block.end - block.start + 8 - layouts[i].chunk_bytes <= 16)
            return &layouts[i];
    }
    return NULL;
}

// The block that starts at @addr and has @chunk_bytes, or any size for 0.
static uint32_t find_exactly(const struct heap *heap, uint64_t addr, uint64_t chunk_bytes)
{
    uint32_t block = heap_find(heap, addr);
    bool fits = block != HEAP_NO_BLOCK && heap_block(heap, block).start == addr &&
                (!chunk_bytes || heap_block_bytes(heap, block) + 8 == chunk_bytes);
    return fits ? block : HEAP_NO_BLOCK;
}

static uint64_t bin_chunk_bytes(size_t bin)
{
    return bin < SMALL_BINS ? CHUNK_MIN_BYTES + 16 * bin : 0;
}

// A list may lead through a part that could not be walked, and on to blocks that were.
static bool may_be_entry(const struct search *search, uint64_t addr, uint64_t chunk_bytes)
{
    size_t gap = RANGE_SEARCH(search->gaps, addr);
    return find_exactly(search->heap, addr, chunk_bytes) != HEAP_NO_BLOCK ||
           (addr % 16 == 0 && gap < search->gaps->count && addr >= search->gaps->items[gap].start);
}

// A link is @skew short of the next block. From 2.32 it is mixed with its own address.
static void remove_list(struct search *search, uint64_t link, uint64_t skew, uint64_t chunk_bytes)
{
    struct heap *heap = search->heap;
    for (uint64_t addr = link + skew, steps_in_gaps = 0; may_be_entry(search, addr, chunk_bytes);) {
        uint32_t block = find_exactly(heap, addr, chunk_bytes);
        if (block == HEAP_NO_BLOCK ? ++steps_in_gaps > MAX_STEPS_IN_GAPS : search->removed[block])
            return;
        if (block != HEAP_NO_BLOCK) {
            search->removed[block] = true;
            heap_total_add(&heap->free, heap_block_bytes(heap, block) + 8);
            steps_in_gaps = 0;
        }
        link = reader_word(search->reader, addr);
        addr = (link ^ addr >> 12) + skew;
        if (!may_be_entry(search, addr, chunk_bytes))
            addr = link + skew;
    }
}

// A table of the program's can have a cache's shape. But an entry's link is mixed with its address
// from 2.32, and before that the cache's address follows it, from 2.29.
static bool is_entry_of(const struct search *search, struct range cache, uint64_t addr, size_t bin)
{
    struct image *image = search->heap->image;
    uint64_t link = image_word(image, addr), mixed = link ^ addr >> 12;
    return !mixed || may_be_entry(search, mixed, bin_chunk_bytes(bin)) ||
           image_word(image, addr + 8) == cache.start ||
           (layout_of(cache)->count_bytes == 1 &&
            (!link || may_be_entry(search, link, bin_chunk_bytes(bin))));
}

// Returns how many of its lists have entries, or -1 if it is no cache.
static int read_tcache(struct search *search, struct range block, uint64_t heads[MAX_BINS])
{
    const struct tcache_layout *layout = layout_of(block);
    if (!layout)
        return -1;
    const uint8_t *counts =
        reader_at(search->reader, block.start, layout->bins * (layout->count_bytes + 8));
    memset(heads, 0, MAX_BINS * sizeof(*heads));
    memcpy(heads, counts + layout->bins * layout->count_bytes, layout->bins * sizeof(*heads));

    // One list may be in the middle of an update.
    int used = 0, at_odds = 0;
    for (size_t bin = 0; bin < layout->bins && at_odds < 2; bin++) {
        uint16_t count = 0;
        memcpy(&count, counts + bin * layout->count_bytes, layout->count_bytes);
        if (heads[bin] && !may_be_entry(search, heads[bin], bin_chunk_bytes(bin)))
            return -1;
        bool agrees = layout->counts_room ? heads[bin] || count : !heads[bin] == !count;
        used += agrees && heads[bin];
        at_odds += !agrees;
    }
    return at_odds > (used > 0) ? -1 : used;
}

// An empty one is told from a block of zeros by the thread that points at it. The program's own
// variables lie nearer to the thread pointer than libc's. So is that of a running process, whose
// entries may be newer than the walk.
static void remove_empty_tcache(struct search *search, const struct image_thread *thread)
{
    struct range locals = image_thread_locals(search->heap->image, thread, TLS_REACH);
    bool is_above = search->heap->image->arch->has_tls_above;
    uint64_t heads[MAX_BINS];
    uint32_t found = HEAP_NO_BLOCK;
    AUTO(freep) struct reader *tls = reader_new(search->heap->image);
    for (uint64_t addr = locals.start; addr < locals.end; addr += 8) {
        uint32_t block = find_exactly(search->heap, reader_word(tls, addr), 0);
        if (block == HEAP_NO_BLOCK || !layout_of(heap_block(search->heap, block)))
            continue;
        if (search->removed[block])
            return;
        if ((found == HEAP_NO_BLOCK || is_above) &&
            (search->heap->image->is_running ||
             read_tcache(search, heap_block(search->heap, block), heads) == 0))
            found = block;
    }
    if (found != HEAP_NO_BLOCK)
        search->removed[found] = true;
}

// Tells whether @block is a cache with entries.
static bool remove_entries(struct search *search, struct range block)
{
    uint64_t heads[MAX_BINS];
    if (read_tcache(search, block, heads) <= 0)
        return false;
    bool is_cache = false;
    for (size_t bin = 0; bin < MAX_BINS && !is_cache; bin++)
        is_cache = heads[bin] && is_entry_of(search, block, heads[bin], bin);
    if (!is_cache)
        return false;
    for (size_t bin = 0; bin < MAX_BINS; bin++)
        remove_list(search, heads[bin], 0, bin_chunk_bytes(bin));
    return true;
}

void glibc_remove_cached(const struct glibc_arenas *arenas, const range_list *gaps,
                         struct heap *heap)
{
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(freep) uint8_t *removed = xzalloc(heap->blocks.count + 1);
    struct search search = {heap, reader, gaps, removed};

    VEC_FOREACH (arena, &arenas->list) {
        for (size_t bin = 0; bin < GLIBC_FASTBINS; bin++)
            remove_list(&search, arena->fastbins[bin], CHUNK_HEADER_BYTES, bin_chunk_bytes(bin));
    }
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        if (layout_of(heap_block(heap, block)) && !removed[block] &&
            remove_entries(&search, heap_block(heap, block)))
            removed[block] = true;
    }
    VEC_FOREACH (gap, gaps) {
        uint64_t bytes = reader_word(reader, gap->start + 8) & ~CHUNK_FLAGS;
        remove_entries(&search,
                       (struct range){gap->start + CHUNK_HEADER_BYTES, gap->start + bytes + 8});
    }

    if (arenas->has_tcache) {
        VEC_FOREACH (thread, &heap->image->threads)
            remove_empty_tcache(&search, thread);
    }

    heap_remove(heap, removed);
}

// A thread at work on an arena knows a chunk by its header, or by that of a neighbour that it is
// joining it to. It may have taken a whole fastbin.
void glibc_find_doubtful(const struct glibc_arenas *arenas, struct heap *heap)
{
    AUTO(vec_freep) range_list locks = {0};
    AUTO(vec_freep) range_list words = {0};
    VEC_FOREACH (arena, &arenas->list)
        VEC_PUSH(&locks, {arena->addr, arena->end});
    range_list_join(&locks);
    search_words_in_hand(heap->image, &locks, &words);
    bool is_busy = false;
    VEC_FOREACH (lock, &locks)
        is_busy |= range_list_overlap(&words, *lock) > 0;
    if (!is_busy)
        return;

    AUTO(freep) uint8_t *is_met = xzalloc(heap->blocks.count + 1);
    VEC_FOREACH (word, &words) {
        if (word->start % 16 || !heap_lists(&heap->owned, word->start))
            continue;
        size_t near = block_list_search(&heap->blocks, word->start);
        for (size_t i = near; i < MIN(near + 2, heap->blocks.count); i++)
            VEC_PUSH(&heap->doubtful, heap_block(heap, i));
        uint32_t block = find_exactly(heap, word->start + CHUNK_HEADER_BYTES, 0);
        while (block != HEAP_NO_BLOCK && !TAKE_LEAVING(is_met[block], true)) {
            struct range range = VEC_PUSH(&heap->doubtful, heap_block(heap, block));
            uint64_t link = image_word(heap->image, range.start);
            uint64_t bytes = range.end - range.start + 8;
            block = find_exactly(heap, (link ^ range.start >> 12) + CHUNK_HEADER_BYTES, bytes);
            if (block == HEAP_NO_BLOCK)
                block = find_exactly(heap, link + CHUNK_HEADER_BYTES, bytes);
        }
    }
    range_list_join(&heap->doubtful);
}
