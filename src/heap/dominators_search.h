// What the steps of heap/dominators.c share.
#pragma once

#include "heap/holders.h"

/** Where the search has put a block, and how it came there. The strengths count from GRAPH_FIRM. */
union rank {
    struct {
        uint32_t node : 24;      // in `paths`
        uint32_t claim : 3;      // the strength of its pointer
        uint32_t level : 3;      // the weakest that the search had come down to by then
        uint32_t is_linked : 1;  // from a block of the same holder
        uint32_t is_waiting : 1; // for its mask to be passed on
    };
    uint32_t holder; // once it has been booked
};

/** The sharers of a block are a chain of these, from the deepest up. */
struct sharer {
    uint32_t before, node; // in `paths`
    uint16_t depth, ordinal;
};

struct search {
    const struct graph *graph;
    size_t count;
    struct holders paths;
    bool has_owned;    // any block
    union rank *ranks; // by block
    uint16_t *cleared; // by block: the bits that its mask has lost, of which most have none
    bool has_cleared;  // any block
    uint32_t *chains;  // by block, in `sharers`
    VEC(struct sharer) sharers;
    struct intmap next_sharers;
    index_list queue, step; // the blocks for the next step of a search, and those of this one
    index_list
        weak; // blocks that were left with weaker pointers to try, in the order of the search
    struct {
        uint32_t parent, step, node;
    } last; // child that was asked for
};

/** A block or a root. */
struct source {
    struct graph_edges edges;
    uint32_t node, block;
    unsigned level, mask;
};

/** Bit N is for the holder at depth N + 1. Those past the end of its path are set. */
static inline unsigned mask_of(const struct search *search, uint32_t block)
{
    return search->has_cleared ? UINT16_MAX ^ search->cleared[block] : UINT16_MAX;
}

static inline struct source from_block(const struct search *search, uint32_t block)
{
    return (struct source){graph_edges_of(search->graph, block), search->ranks[block].node, block,
                           search->ranks[block].level, mask_of(search, block)};
}

static inline struct source from_root(struct search *search, const struct graph_root *root)
{
    return (struct source){
        graph_root_edges(search->graph, root),
        holders_child(&search->paths, HOLDERS_TOP, holders_step(HOLDERS_ROOT, root->name)),
        HEAP_NO_BLOCK, 0, 1};
}

static inline const struct holder *path_node(const struct search *search, uint32_t node)
{
    return &search->paths.nodes.items[node];
}

// A plain pointer to what a container or a smart pointer owns is only borrowed.
static inline unsigned weakness_of(const struct search *search, struct graph_edge edge)
{
    if (edge.strength == GRAPH_OWNING)
        return 0;
    bool is_borrowed = search->has_owned && edge.strength < GRAPH_LOOSE &&
                       search->graph->kinds->of_blocks[edge.target].is_owned;
    return (is_borrowed ? GRAPH_LOOSE : edge.strength) - GRAPH_FIRM;
}

static inline uint32_t shape_of(const struct graph *graph, uint32_t block)
{
    uint32_t kind = graph->kinds->of_blocks[block].id;
    return holders_shape(kind, kind ? 0 : heap_block_bytes(graph->heap, block));
}

// The node that @edge would give its target. The next block of a list or a tree stays with the
// last.
GRAPH_INLINE uint32_t node_along(struct search *search, const struct source *source,
                                 struct graph_edge edge)
{
    const struct graph *graph = search->graph;
    uint32_t member = graph_member_of(edge), shape = shape_of(graph, edge.target);
    if (member == GRAPH_INTERNAL ||
        (source->block != HEAP_NO_BLOCK && shape == shape_of(graph, source->block) &&
         (!member || (graph->kinds->of_blocks[edge.target].id >= KIND_FIRST_CLASS &&
                      !graph_member(graph, (uint16_t)member)->element))))
        return source->node;
    uint32_t step = member ? holders_step(HOLDERS_MEMBER, member) : shape;
    if (search->last.parent != source->node || search->last.step != step) {
        search->last.node = holders_child(&search->paths, source->node, step);
        search->last.parent = source->node;
        search->last.step = step;
    }
    return search->last.node;
}

GRAPH_INLINE void fetch_block(const struct search *search, uint32_t block)
{
    const struct graph *graph = search->graph;
    __builtin_prefetch(&search->ranks[block]);
    if (search->has_owned || !search->cleared)
        __builtin_prefetch(&graph->kinds->of_blocks[block]);
    if (search->chains)
        __builtin_prefetch(&search->chains[block]);
    if (search->cleared)
        __builtin_prefetch(&search->cleared[block]);
    else
        __builtin_prefetch(&graph->heap->blocks.items[block]);
}

GRAPH_INLINE void fetch_targets(const struct search *search, struct graph_edges edges)
{
    for (const struct graph_edge *edge = edges.first; edge != edges.end; edge++)
        fetch_block(search, edge->target);
}

// For the many edges of an array.
GRAPH_INLINE void fetch_later_target(const struct search *search, struct graph_edge *edge,
                                     struct graph_edges edges)
{
    if (edges.end - edge > (ptrdiff_t)(2 * GRAPH_AHEAD))
        fetch_block(search, edge[2 * GRAPH_AHEAD].target);
}

GRAPH_INLINE struct source take_from(const struct search *search, const index_list *list,
                                     size_t *head)
{
    const uint32_t *next = &list->items[(*head)++];
    if (!search->cleared && list->count - *head > GRAPH_AHEAD)
        fetch_block(search, next[GRAPH_AHEAD]);
    fetch_targets(search, graph_look_ahead(search->graph, next, list->count - *head));
    return from_block(search, *next);
}

// Moves the queue to `step`, and tells whether there was anything in it.
GRAPH_INLINE bool take_step(struct search *search)
{
    search->step.count = TAKE_LEAVING(search->queue.count, 0);
    search->step.items = TAKE_LEAVING(search->queue.items, search->step.items);
    search->step.capacity = TAKE_LEAVING(search->queue.capacity, search->step.capacity);
    return search->step.count;
}

// The same, for a search whose result does not depend on its order.
GRAPH_INLINE bool take_step_in_order(struct search *search)
{
    graph_order_blocks(search->graph, search->queue.items, search->queue.count);
    return take_step(search);
}

// For a pass over all blocks.
GRAPH_INLINE struct source take_in_order(const struct search *search, uint32_t block)
{
    if (block + GRAPH_AHEAD < search->count) {
        struct graph_edges edges = graph_edges_of(search->graph, block + GRAPH_AHEAD);
        edges.end = edges.first + MIN(edges.end - edges.first, (ptrdiff_t)(2 * GRAPH_AHEAD));
        fetch_targets(search, edges);
    }
    return from_block(search, block);
}

/** Step 1: fills `paths` and `ranks`. A block is left waiting unless each of its pointers is the
 *  one that its target was reached by, since those clear no bit of a full mask. */
void dominators_find_paths(struct search *search);
