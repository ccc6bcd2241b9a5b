// Follows sound chunks on all cores. Only a chunk tells where the next one is, so each thread
// guesses at a chunk further on, and what it finds counts only if the chain arrives at that chunk.
#include "base/parallel.h"
#include "heap/walk/glibc/glibc.h"

#define FREE_HEAD_BYTES 48
#define STRETCH_BYTES (2 * MIB)
#define STRETCHES_EACH 16        // for a core, at a time
#define SEARCHED_BYTES (8 * KIB) // for a first chunk
#define SETTLING_BYTES \
    (32 * KIB) // after which a chain of stale headers has mostly met the true one

struct stretch {
    uint64_t start, end; // each is a chunk, unless it is 0
    struct heap found;
    size_t index; // of its first block among all, once it has been joined
};

struct round {
    struct heap *heap;
    const struct glibc_run *run;
    uint64_t addr;
    VEC(struct stretch) stretches;
    size_t count;
    atomic_size_t next;
};

// malloc_trim() returns the whole pages in a free chunk, past its links.
void glibc_add_trimmable(struct heap *heap, uint64_t start, uint64_t end)
{
    range_list_add(&heap->trimmable, ALIGN_UP(start + FREE_HEAD_BYTES, heap->image->page_bytes),
                   ALIGN_DOWN(end, heap->image->page_bytes));
}

// Returns the first chunk from @limit on, or the first that is not sound.
static uint64_t follow(struct reader *reader, struct glibc_run run, uint64_t addr, uint64_t limit,
                       struct heap *heap)
{
    uint64_t top = run.arena->top, bytes;
    for (; addr < limit && addr != top && addr + CHUNK_HEADER_BYTES < run.end &&
           (bytes = glibc_chunk_bytes(reader, &run, addr)) >= CHUNK_MIN_BYTES;
         addr += bytes) {
        // The top's own header may be in the middle of an update, and what precedes it is in use.
        uint64_t next_field = reader_word(reader, addr + bytes + 8);
        bool is_padding = !run.is_main && addr + bytes + CHUNK_HEADER_BYTES == run.end;
        if (addr + bytes != top && next_field && !(next_field & CHUNK_PREVIOUS_IN_USE)) {
            heap_total_add(&heap->free, bytes);
            glibc_add_trimmable(heap, addr, addr + bytes);
        } else if (!is_padding) {
            block_list_add(&heap->blocks,
                           (struct range){addr + CHUNK_HEADER_BYTES, addr + bytes + 8});
        }
    }
    return addr;
}

static void forget(struct heap *found)
{
    block_list_clear(&found->blocks);
    found->trimmable.count = 0;
    found->free = (struct heap_total){0};
}

static void guess_stretch(struct reader *reader, const struct glibc_run *run, uint64_t from,
                          struct stretch *stretch)
{
    stretch->start = 0;
    for (uint64_t addr = from; addr < from + SEARCHED_BYTES && !stretch->start; addr += 16) {
        uint64_t bytes = reader_word(reader, addr + 8) & ~CHUNK_FLAGS;
        if (bytes < CHUNK_MIN_BYTES || bytes > SETTLING_BYTES)
            continue;
        forget(&stretch->found);
        uint64_t reached = follow(reader, *run, addr, from + SETTLING_BYTES, &stretch->found);
        if (reached >= from + SETTLING_BYTES)
            stretch->start = reached;
    }
    forget(&stretch->found);
    if (stretch->start)
        stretch->end = follow(reader, *run, stretch->start, from + STRETCH_BYTES, &stretch->found);
}

static void guess_stretches(void *context)
{
    struct round *round = context;
    AUTO(freep) struct reader *reader = reader_new(round->heap->image);
    for (size_t i; (i = round->next++) < round->count;) {
        struct stretch own = round->stretches.items[i]; // its neighbours share cache lines with it
        guess_stretch(reader, round->run, round->addr + i * STRETCH_BYTES, &own);
        round->stretches.items[i] = own;
    }
}

static void copy_stretches(void *context)
{
    struct round *round = context;
    for (size_t i; (i = round->next++) < round->count;) {
        const struct stretch *stretch = &round->stretches.items[i];
        block_list_end_append(&round->heap->blocks, &stretch->found.blocks, stretch->index);
    }
}

static uint64_t join_stretches(struct reader *reader, const struct round *round)
{
    struct heap *heap = round->heap;
    uint64_t addr = round->addr;
    for (size_t i = 0; i < round->count; i++) {
        struct stretch *stretch = &round->stretches.items[i];
        addr = follow(reader, *round->run, addr, stretch->start, heap);
        if (addr != stretch->start) {
            forget(&stretch->found);
            continue;
        }
        stretch->index = block_list_begin_append(&heap->blocks, &stretch->found.blocks);
        VEC_APPEND(&heap->trimmable, stretch->found.trimmable.items,
                   stretch->found.trimmable.count);
        heap->free.blocks += stretch->found.free.blocks;
        heap->free.bytes += stretch->found.free.bytes;
        addr = stretch->end;
    }
    return addr;
}

static void round_free(struct round *round)
{
    VEC_FOREACH (stretch, &round->stretches)
        heap_free(&stretch->found);
    free(round->stretches.items);
}

// A round is no longer than the chain so far, so damage wastes at most half of the work.
uint64_t glibc_follow_chain(struct reader *reader, const struct glibc_run *run, uint64_t start,
                            struct heap *heap)
{
    AUTO(round_free) struct round round = {heap, run, .addr = start};
    for (uint64_t limit = start + MIN(run->end - start, 2 * STRETCH_BYTES);;) {
        round.addr = follow(reader, *run, round.addr, limit, heap);
        if (round.addr < limit || limit == run->end)
            return round.addr;
        size_t cores = parallel_core_count();
        uint64_t bytes =
            MIN(MIN(round.addr - start, run->end - round.addr), alloc_left_bytes() / 8);
        round.count = cores > 1 ? MIN(bytes / STRETCH_BYTES, cores * STRETCHES_EACH) : 0;
        if (round.count < 2)
            return follow(reader, *run, round.addr, run->end, heap);
        while (round.stretches.count < round.count)
            VEC_PUSH(&round.stretches, {.found.image = heap->image});
        round.next = 0;
        parallel_run(MIN(cores, round.count), guess_stretches, &round);
        limit = round.addr + round.count * STRETCH_BYTES;
        round.addr = join_stretches(reader, &round);
        round.next = 0;
        parallel_run(MIN(cores, round.count), copy_stretches, &round);
    }
}
