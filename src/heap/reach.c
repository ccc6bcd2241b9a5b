// Breadth-first searches over the graph, with one queue, in which each block comes once a search.
#include "heap/reach.h"

#include "base/units.h"
#include "heap/disguised.h"
#include "image/live.h"

#define MAX_CYCLE_BLOCKS 64 // with what it holds, for its leader to be chosen
#define LEAST_DROPPED 1024
#define LEAST_SIFTED 256
#define SIFTED_PART 4096 // of all blocks, since putting any in order takes a bitmap of all

// While the search goes on, a block may also be one of these.
enum {
    UNSEEN = REACH_GARBAGE + 1,
    GLIMPSED, // through a pointer to its inside
    CANDIDATE,
    CLAIMED,  // by a candidate
    IN_CYCLE, // with the lost block that leads to it
};

struct search {
    const struct heap *heap;
    struct graph *graph;
    struct graph_roots *roots;
    struct reach *reach;
    uint32_t *queue;
    size_t head, tail;
    size_t dropped;   // from the start of the queue, so that its memory is used again
    bool may_reorder; // the queue; later, its order tells which disguised pointers are found first
};

static void mark(struct search *search, uint32_t block, enum reach_class class)
{
    search->reach->classes[block] = (uint8_t) class;
    search->queue[search->tail++] = block;
}

static bool is_unreached(const struct search *search, uint32_t block)
{
    return search->reach->classes[block] == UNSEEN || search->reach->classes[block] == GLIMPSED;
}

GRAPH_INLINE void follow(struct search *search, struct graph_edges edges, enum reach_class class)
{
    for (const struct graph_edge *edge = edges.first; edge < edges.end; edge++) {
        if (edge->strength == GRAPH_DEAD || !is_unreached(search, edge->target))
            continue;
        if (edge->is_interior && class == REACH_REACHABLE)
            search->reach->classes[edge->target] = GLIMPSED;
        else
            mark(search, edge->target, class);
    }
}

static size_t count_marked(const struct search *search)
{
    return search->dropped + search->tail;
}

static void drop_followed(struct search *search)
{
    search->tail -= search->head;
    memmove(search->queue, search->queue + search->head, search->tail * sizeof(*search->queue));
    search->dropped += TAKE_LEAVING(search->head, 0);
}

static void drain(struct search *search, enum reach_class class)
{
    for (size_t level_end = search->head; search->head < search->tail;) {
        if (search->may_reorder && search->head == level_end) {
            if (search->head >= LEAST_DROPPED + search->tail / 2)
                drop_followed(search);
            level_end = search->tail;
            graph_order_blocks(search->graph, search->queue + search->head,
                               level_end - search->head);
        }
        struct graph_edges ahead = graph_look_ahead(search->graph, search->queue + search->head,
                                                    search->tail - search->head);
        for (const struct graph_edge *edge = ahead.first; edge != ahead.end; edge++)
            __builtin_prefetch(&search->reach->classes[edge->target]);
        follow(search, graph_edges_of(search->graph, search->queue[search->head++]), class);
    }
}

static void mark_from_roots(struct search *search, size_t first_root)
{
    for (size_t i = first_root; i < search->graph->roots.count; i++)
        follow(search, graph_root_edges(search->graph, &search->graph->roots.items[i]),
               REACH_REACHABLE);
    drain(search, REACH_REACHABLE);
}

static void follow_links(struct search *search, const graph_links *links, size_t first,
                         enum reach_class class)
{
    for (size_t i = first; i < links->count; i++) {
        if (is_unreached(search, links->items[i].target))
            mark(search, links->items[i].target, class);
    }
}

// Returns NULL if there is nothing to seek.
static struct disguised *seek_unreached(const struct search *search)
{
    struct disguised *disguised = NULL;
    size_t count = search->heap->blocks.count;
    for (uint32_t block = 0; count_marked(search) < count && block < count; block++) {
        if (is_unreached(search, block) && !search->graph->kinds->of_blocks[block].is_exact) {
            disguised = disguised ?: disguised_new(search->graph);
            disguised_seek(disguised, block);
        }
    }
    return disguised;
}

// The queue leaps about the heap, and each leap costs a system call. So a long stretch of it is
// read in order of address first, for the few blocks that have anything to find.
static void sift(const struct search *search, struct disguised *disguised, struct reader *reader,
                 size_t first)
{
    size_t count = search->tail - first;
    AUTO(freep) uint32_t *blocks = xcalloc(count, sizeof(*blocks));
    memcpy(blocks, search->queue + first, count * sizeof(*blocks));
    graph_order_many(blocks, count, search->heap->blocks.count / 64 + 1);
    disguised_sift(disguised, reader, blocks, count);
}

// Follows @links, and then those in the queue's blocks from @searched on.
static void spread_disguised(struct search *search, struct disguised *disguised, graph_links *links,
                             size_t searched, enum reach_class class)
{
    AUTO(freep) struct reader *reader = reader_new(search->heap->image);
    size_t least_sifted = LEAST_SIFTED + search->heap->blocks.count / SIFTED_PART;
    for (size_t known = searched, sifted = searched, followed = 0;; searched++) {
        follow_links(search, links, followed, class);
        followed = links->count;
        drain(search, class);
        while (known < search->tail)
            disguised->states[search->queue[known++]] = DISGUISED_HELD;
        if (search->tail - MAX(sifted, searched) >= least_sifted) {
            sift(search, disguised, reader, MAX(sifted, searched));
            sifted = search->tail;
        }
        while (searched < sifted && disguised->states[search->queue[searched]] == DISGUISED_BARREN)
            searched++;
        if (searched == search->tail)
            break;
        uint32_t block = search->queue[searched];
        disguised_scan(disguised, reader, heap_block(search->heap, block), block, links);
    }
    graph_add_links(search->graph, links);
}

static void mark_disguised(struct search *search)
{
    size_t searched = search->tail;
    AUTO(disguised_freep) struct disguised *disguised = seek_unreached(search);
    if (!disguised)
        return;
    AUTO(freep) struct reader *reader = reader_new(search->heap->image);
    AUTO(vec_freep) graph_links links = {0};
    VEC_FOREACH (region, &search->roots->regions) {
        disguised_scan(disguised, reader, region->range, HEAP_NO_BLOCK, &links);
        follow_links(search, &links, 0, REACH_REACHABLE);
        VEC_FOREACH (link, &links)
            graph_roots_add_link(search->roots, region, *link);
        links.count = 0;
    }
    disguised_scan_held(disguised, &links);
    spread_disguised(search, disguised, &links, searched, REACH_REACHABLE);
}

// The queue has the blocks that are possibly lost from @first on.
static void mark_disguised_in_doubt(struct search *search, size_t first)
{
    AUTO(disguised_freep)
    struct disguised *disguised = first < search->tail ? seek_unreached(search) : NULL;
    AUTO(vec_freep) graph_links links = {0};
    if (disguised)
        spread_disguised(search, disguised, &links, first, REACH_POSSIBLY_LOST);
}

static void visit_new(void *context, uint64_t addr __attribute__((unused)),
                      uint64_t pointer __attribute__((unused)), struct graph_edge edge)
{
    struct search *search = context;
    edge.strength = GRAPH_STALE;
    if (is_unreached(search, edge.target))
        graph_add_root_edge(search->graph, "blocks that were made while it was read", 0, 0, edge);
}

// A process that runs on makes blocks that the walk has not met, and the way to an old block may
// lead through one. They lie in what was free then, or was not yet there.
static void mark_from_new_blocks(struct search *search)
{
    const struct heap *heap = search->heap;
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(vec_freep) range_list ranges = {0};
    live_add_new_memory(heap->image, &ranges);
    VEC_FOREACH (owned, &heap->owned)
        block_list_find_gaps(&heap->blocks, *owned, 1, &ranges);
    size_t first_root = search->graph->roots.count;
    VEC_FOREACH (range, &ranges)
        graph_scan(search->graph, reader, *range, visit_new, search);
    mark_from_roots(search, first_root);
}

// Moves *@block on to the first that is of @class, and tells whether there is one.
static bool find_class(const struct search *search, uint8_t class, uint32_t *block)
{
    const uint8_t *classes = search->reach->classes;
    const uint8_t *found = memchr(classes + *block, class, search->heap->blocks.count - *block);
    *block = found ? (uint32_t)(found - classes) : 0;
    return found;
}

static void mark_glimpsed(struct search *search)
{
    for (uint32_t block = 0; find_class(search, GLIMPSED, &block); block++)
        mark(search, block, REACH_POSSIBLY_LOST);
    drain(search, REACH_POSSIBLY_LOST);
}

static void visit_in_transit(void *search, uint64_t addr __attribute__((unused)),
                             uint64_t pointer __attribute__((unused)), struct graph_edge edge)
{
    follow(search, (struct graph_edges){&edge, &edge + 1}, REACH_POSSIBLY_LOST);
}

// What a thread inside the allocator was taking or giving back is not lost, nor is what it holds.
static void mark_in_transit(struct search *search)
{
    const struct heap *heap = search->heap;
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    size_t before = search->tail;
    VEC_FOREACH (range, &heap->doubtful) {
        for (uint32_t block = (uint32_t)block_list_search(&heap->blocks, range->start);
             block < heap->blocks.count && heap_block(heap, block).start < range->end; block++) {
            if (is_unreached(search, block))
                mark(search, block, REACH_POSSIBLY_LOST);
        }
        graph_scan(search->graph, reader, *range, visit_in_transit, search);
    }
    drain(search, REACH_POSSIBLY_LOST);
    if (search->tail > before)
        string_list_add(&heap->image->warnings,
                        "a thread may have been inside the allocator, which leaves %s in doubt, "
                        "and so only possibly lost",
                        units_count_of((double)(search->tail - before), "block").text);
}

// Memory that was not read at the instant of the rest is harmless unless it is a place for
// pointers.
static void note_pointer(void *found, uint64_t addr __attribute__((unused)),
                         uint64_t pointer __attribute__((unused)), struct graph_edge edge)
{
    *(bool *)found |= !edge.is_interior;
}

static char *explain_doubt(const struct search *search)
{
    struct image *image = search->heap->image;
    if (search->heap->has_high_blocks)
        return xstrdup("its blocks at addresses above 256 TiB are not searched");
    AUTO(freep) struct reader *reader = reader_new(image);
    bool found = false;
    VEC_FOREACH (range, &image->unsure)
        graph_scan(search->graph, reader, *range, note_pointer, &found);
    return found ? xstrdup("it keeps pointers in shared memory that is too large to be read whole "
                           "within the pause")
                 : roots_explain_missing(image);
}

// With @spares_suspects, those stay unseen that no path was found to before either.
static void mark_doubtful(struct search *search, bool spares_suspects)
{
    const range_list *suspects = &search->heap->image->suspects;
    struct reach *reach = search->reach;
    for (uint32_t block = 0; block < search->heap->blocks.count; block++) {
        struct range range = heap_block(search->heap, block);
        if (reach->classes[block] != UNSEEN ||
            (spares_suspects && range_list_overlap(suspects, range) == range.end - range.start))
            continue;
        mark(search, block,
             heap_is_collected(search->heap, range.start) ? REACH_REACHABLE : REACH_POSSIBLY_LOST);
    }
}

static void mark_garbage(struct search *search)
{
    const struct heap *heap = search->heap;
    for (uint32_t block = 0; heap->collector.name && block < heap->blocks.count; block++) {
        if (search->reach->classes[block] == UNSEEN &&
            heap_is_collected(heap, heap_block(heap, block).start))
            search->reach->classes[block] = REACH_GARBAGE;
    }
}

// Marks as @to all that @leader leads to and that is from @least to @most.
static void claim(struct search *search, uint32_t leader, uint8_t least, uint8_t most, uint8_t to)
{
    struct reach *reach = search->reach;
    search->head = search->tail = 0;
    for (search->queue[search->tail++] = leader; search->head < search->tail;) {
        struct graph_edges edges = graph_edges_of(search->graph, search->queue[search->head++]);
        for (const struct graph_edge *edge = edges.first; edge < edges.end; edge++) {
            uint32_t block = edge->target;
            if (edge->strength != GRAPH_DEAD && reach->classes[block] >= least &&
                reach->classes[block] <= most) {
                reach->classes[block] = to;
                reach->leaders[block] = leader;
                search->queue[search->tail++] = block;
            }
        }
    }
}

static bool leads_into_cycle(const struct search *search, uint32_t block)
{
    struct graph_edges edges = graph_edges_of(search->graph, block);
    for (const struct graph_edge *edge = edges.first; edge < edges.end; edge++) {
        if (edge->strength != GRAPH_DEAD && search->reach->classes[edge->target] == IN_CYCLE)
            return true;
    }
    return false;
}

static bool says_more(const struct graph *graph, uint32_t block, uint32_t other)
{
    struct graph_edges own = graph_edges_of(graph, block), others = graph_edges_of(graph, other);
    const struct kind *kinds = graph->kinds->of_blocks;
    int order = COMPARE(kinds[block].id >= KIND_FIRST_CLASS, kinds[other].id >= KIND_FIRST_CLASS)
                    ?: COMPARE(own.end - own.first, others.end - others.first);
    return (order
                ?: COMPARE(heap_block_bytes(graph->heap, block),
                           heap_block_bytes(graph->heap, other))) > 0;
}

// Any block of a cycle can stand for it, but cycles of one shape must come out as one group. So it
// is one with a type and the most pointers, and not the lowest. The queue has what claim() has just
// found.
static void choose_leader(struct search *search)
{
    struct reach *reach = search->reach;
    const uint32_t *claimed = search->queue;
    uint32_t leader = claimed[0];
    if (search->tail < 2 || search->tail > MAX_CYCLE_BLOCKS)
        return;
    reach->classes[leader] = IN_CYCLE;
    for (bool has_grown = true; TAKE_LEAVING(has_grown, false);) {
        for (size_t i = 1; i < search->tail; i++) {
            if (reach->classes[claimed[i]] == IN_CYCLE || !leads_into_cycle(search, claimed[i]))
                continue;
            reach->classes[claimed[i]] = IN_CYCLE;
            leader = says_more(search->graph, claimed[i], leader) ? claimed[i] : leader;
            has_grown = true;
        }
    }
    for (size_t i = 0; i < search->tail; i++) {
        reach->classes[claimed[i]] = claimed[i] == leader ? REACH_LOST : REACH_INDIRECTLY_LOST;
        reach->leaders[claimed[i]] = leader;
    }
}

// No candidate of the first pass can be reached from an earlier one. So those that no later one
// reaches either are the roots of what is lost, one for each cycle.
static void mark_lost(struct search *search)
{
    uint8_t *classes = search->reach->classes;
    for (uint32_t block = 0; find_class(search, UNSEEN, &block); block++) {
        classes[block] = CANDIDATE;
        claim(search, block, UNSEEN, UNSEEN, CLAIMED);
    }
    for (uint8_t *last = classes + search->heap->blocks.count;
         (last = memrchr(classes, CANDIDATE, (size_t)(last - classes)));) {
        *last = REACH_LOST;
        claim(search, (uint32_t)(last - classes), CANDIDATE, CLAIMED, REACH_INDIRECTLY_LOST);
        choose_leader(search);
    }
}

// Nearly all are reachable, and need not be looked at.
static void add_up(const struct heap *heap, struct reach *reach)
{
    struct heap_total rest = heap->in_use;
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        if (reach->classes[block] == REACH_REACHABLE)
            continue;
        heap_total_add(&reach->totals[reach->classes[block]], heap_block_bytes(heap, block));
        rest.blocks--;
        rest.bytes -= (int64_t)heap_block_bytes(heap, block);
    }
    reach->totals[REACH_REACHABLE] = rest;
}

void reach_find(struct graph_roots *roots, struct reach *ret)
{
    const struct heap *heap = roots->graph->heap;
    size_t count = heap->blocks.count;
    *ret = (struct reach){
        .classes = memset(xzalloc(count + 1), UNSEEN, count),
        .leaders = xcalloc(count + 1, sizeof(uint32_t)),
    };
    AUTO(freep) uint32_t *queue = xcalloc(count + 1, sizeof(*queue));
    struct search search = {heap, roots->graph, roots, ret, .queue = queue, .may_reorder = true};
    mark_from_roots(&search, 0);
    search.may_reorder = false;
    mark_disguised(&search);
    if (heap->image->is_running && (heap->allocator || !heap->collector.name)) {
        mark_from_new_blocks(&search);
        mark_disguised(&search);
    }
    size_t reachable = search.tail;
    mark_glimpsed(&search);
    mark_in_transit(&search);
    mark_disguised_in_doubt(&search, reachable);
    if (count_marked(&search) < count && (ret->doubt = explain_doubt(&search))) {
        string_list_add(&heap->image->warnings,
                        "%s, so blocks that no pointer was found to are only possibly lost",
                        ret->doubt);
        mark_doubtful(&search, false);
    }
    if (heap->image->is_running)
        mark_doubtful(&search, true);
    mark_garbage(&search);
    mark_lost(&search);
    add_up(heap, ret);
}

void reach_free(struct reach *reach)
{
    free(reach->doubt);
    free(reach->classes);
    free(reach->leaders);
}

const char *reach_class_label(enum reach_class class)
{
    static const char *const labels[] = {"lost", "indirectly-lost", "possibly-lost", "reachable",
                                         "garbage"};
    return labels[class];
}
