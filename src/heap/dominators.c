// The textbook algorithms find the one block that dominates each block, at 30 bytes a block or
// more. The question here is which holders do, and a holder is many blocks. That takes four steps:
//
// 1. A search along the strongest pointers gives each block a path of at most 16 holders. Whatever
//    dominates the block is on that path.
// 2. A mask has a bit for each holder on the path. Every other pointer to the block clears the bits
//    of the holders that it gets around, and that spreads until nothing changes.
// 3. Where a bit is clear, the holders at that depth that do lead to the block are its sharers.
// 4. The block is booked to its path, with the sharers in place of the holders that were cleared.
//
// A block changes its mask at most 16 times, and is passed by three sharers at each depth.
#include "heap/dominators.h"

#include "heap/dominators_search.h"

#define MAX_SHARERS 3 // the third stands for all the others

// Step 2.

GRAPH_INLINE bool counts(const struct search *search, const struct source *source,
                         struct graph_edge edge)
{
    if (edge.strength == GRAPH_DEAD)
        return false;
    union rank rank = search->ranks[edge.target];
    return source->level <= rank.level && weakness_of(search, edge) <= rank.claim;
}

static unsigned bits_to(uint32_t depth)
{
    return (1U << depth) - 1;
}

static uint32_t common_depth(const struct search *search, uint32_t a, uint32_t b)
{
    while (a != b) {
        if (a > b)
            a = path_node(search, a)->parent;
        else
            b = path_node(search, b)->parent;
    }
    return path_node(search, a)->depth;
}

// Dropping a member cuts its pointers, while dropping a kind of block takes the blocks themselves.
static unsigned bits_lost_along(struct search *search, const struct source *source,
                                struct graph_edge edge)
{
    uint32_t id = search->ranks[edge.target].node;
    struct holder const *node = path_node(search, id);
    unsigned own = 1U << (node->depth - 1), all = bits_to(node->depth);
    unsigned mask = source->mask & bits_to(common_depth(search, source->node, id));
    if (!holders_is_named(node->step) ||
        (node->parent == source->node && node_along(search, source, edge) == id))
        mask |= own;
    return all & ~mask;
}

GRAPH_INLINE void pass_mask(struct search *search, struct source source)
{
    for (struct graph_edge *edge = source.edges.first; edge < source.edges.end; edge++) {
        fetch_later_target(search, edge, source.edges);
        if (!counts(search, &source, *edge))
            continue;
        unsigned lost = bits_lost_along(search, &source, *edge) & mask_of(search, edge->target);
        if (!lost)
            continue;
        search->cleared[edge->target] |= lost;
        search->has_cleared = true;
        if (!search->ranks[edge->target].is_waiting) {
            search->ranks[edge->target].is_waiting = true;
            VEC_PUSH(&search->queue, edge->target);
        }
    }
}

static void settle(struct search *search)
{
    while (take_step_in_order(search)) {
        for (size_t head = 0; head < search->step.count;) {
            search->ranks[search->step.items[head]].is_waiting = false;
            pass_mask(search, take_from(search, &search->step, &head));
        }
    }
}

// Returns a bit for each depth at which some block's path has a gap that starts there.
static unsigned find_masks(struct search *search)
{
    search->cleared = xcalloc(search->count + 1, sizeof(*search->cleared));
    VEC_FOREACH (root, &search->graph->roots)
        pass_mask(search, from_root(search, root));
    for (uint32_t block = 0; block < search->count; block++) {
        if (!search->ranks[block].is_waiting)
            continue;
        search->ranks[block].is_waiting = false;
        pass_mask(search, take_in_order(search, block));
    }
    settle(search);

    unsigned gaps = 0;
    for (uint32_t block = 0; search->has_cleared && block < search->count; block++)
        gaps |= search->cleared[block] & (mask_of(search, block) << 1 | 1);
    return gaps;
}

// Step 3.

struct seed {
    uint32_t node, block;
};

typedef VEC(struct seed) seed_list;

static uint32_t ancestor_at(const struct search *search, uint32_t node, uint32_t depth)
{
    while (path_node(search, node)->depth > depth)
        node = path_node(search, node)->parent;
    return node;
}

GRAPH_INLINE bool has_gap_at(const struct search *search, uint32_t block, uint32_t depth)
{
    return ((mask_of(search, block) << 1 | 1) >> (depth - 1) & 3) == 1 &&
           path_node(search, search->ranks[block].node)->depth >= depth;
}

static void add_seeds(struct search *search, struct source source, uint32_t depth, seed_list *seeds)
{
    uint32_t own_depth = path_node(search, source.node)->depth;
    bool is_above = own_depth + 1 == depth;
    if (!is_above && !((source.mask & bits_to(own_depth)) >> (depth - 1) & 1))
        return;
    for (struct graph_edge *edge = source.edges.first; edge < source.edges.end; edge++) {
        fetch_later_target(search, edge, source.edges);
        if (edge->strength == GRAPH_DEAD || !has_gap_at(search, edge->target, depth) ||
            !counts(search, &source, *edge))
            continue;
        uint32_t node =
            is_above ? node_along(search, &source, *edge) : ancestor_at(search, source.node, depth);
        if (path_node(search, node)->depth == depth)
            VEC_PUSH(seeds, {node, edge->target});
    }
}

static int compare_seeds(const void *left, const void *right, void *search)
{
    const struct seed *a = left, *b = right;
    if (a->node == b->node)
        return 0;
    return COMPARE(path_node(search, b->node)->retained.bytes,
                   path_node(search, a->node)->retained.bytes)
               ?: COMPARE(a->node, b->node);
}

static void add_sharer(struct search *search, uint32_t block, uint32_t node, uint32_t depth)
{
    uint32_t chain = search->chains[block];
    struct sharer last = search->sharers.items[chain];
    uint16_t ordinal = last.depth == depth ? last.ordinal + 1 : 1;
    if (last.node == node || ordinal > MAX_SHARERS || !has_gap_at(search, block, depth) ||
        ancestor_at(search, search->ranks[block].node, depth - 1) !=
            path_node(search, node)->parent)
        return;
    uint32_t *next = intmap_insert(&search->next_sharers, (uint64_t)chain << 32 | node, NULL);
    if (!*next) {
        *next = (uint32_t)search->sharers.count;
        VEC_PUSH(&search->sharers, {chain, node, (uint16_t)depth, ordinal});
    }
    search->chains[block] = *next;
    VEC_PUSH(&search->queue, block);
}

static void spread_sharer(struct search *search, uint32_t node, uint32_t depth)
{
    while (take_step_in_order(search)) {
        for (size_t head = 0; head < search->step.count;) {
            struct source source = take_from(search, &search->step, &head);
            for (struct graph_edge *edge = source.edges.first; edge < source.edges.end; edge++) {
                fetch_later_target(search, edge, source.edges);
                if (counts(search, &source, *edge))
                    add_sharer(search, edge->target, node, depth);
            }
        }
    }
}

// The largest go first, so that all the blocks of a cycle get the same sharers.
static void find_sharers(struct search *search, uint32_t depth)
{
    AUTO(vec_freep) seed_list seeds = {0};
    VEC_FOREACH (root, &search->graph->roots)
        add_seeds(search, from_root(search, root), depth, &seeds);
    for (uint32_t block = 0; block < search->count; block++) {
        if (search->ranks[block].node)
            add_seeds(search, take_in_order(search, block), depth, &seeds);
    }
    VEC_SORT_WITH(&seeds, compare_seeds, search);
    VEC_FOREACH (seed, &seeds) {
        add_sharer(search, seed->block, seed->node, depth);
        if (seed + 1 == seeds.items + seeds.count || seed[1].node != seed->node)
            spread_sharer(search, seed->node, depth);
    }
}

// Step 4.

struct place {
    uint32_t node, mask, chain;
};

/** Where the last block with some path went. */
struct booking {
    struct place place;
    uint32_t holder;
};

// Sharers that have no names are the parts of one structure, such as a table and its chains.
static uint32_t enter_gap(const struct search *search, struct holders *holders, uint32_t parent,
                          uint32_t chain, uint32_t depth)
{
    uint32_t steps[MAX_SHARERS] = {0}, count = 0;
    for (; chain; chain = search->sharers.items[chain].before) {
        const struct sharer *sharer = &search->sharers.items[chain];
        if (sharer->depth == depth) {
            steps[sharer->ordinal - 1] = path_node(search, sharer->node)->step;
            count++;
        }
    }
    if (count < 2 || (!holders_is_named(steps[0]) && !holders_is_named(steps[1])))
        return parent;
    struct holders_sharing sharing = {{steps[0], steps[1]}, count > 2};
    return holders_child(
        holders, parent,
        holders_step(HOLDERS_SHARED, intern_add(&holders->sharings, &sharing, sizeof(sharing))));
}

static uint32_t find_holder(const struct search *search, struct holders *holders,
                            struct place place)
{
    uint32_t holder = HOLDERS_TOP;
    for (uint32_t depth = 1; depth <= path_node(search, place.node)->depth; depth++) {
        const struct holder *node = path_node(search, ancestor_at(search, place.node, depth));
        if (place.mask >> (depth - 1) & 1) {
            size_t known = holders->nodes.count;
            holder = holders_child(holders, holder, node->step);
            if (holders->nodes.count > known && (place.mask & bits_to(depth)) == bits_to(depth))
                holders->nodes.items[holder].offset = node->offset;
        } else if (depth == 1 || place.mask >> (depth - 2) & 1) {
            holder = enter_gap(search, holders, holder, place.chain, depth);
        }
    }
    return holder;
}

static void book(struct search *search, struct holders *holders)
{
    AUTO(intern_free) struct intern places = {0};
    AUTO(vec_freep) index_list found = {0};
    AUTO(freep) struct booking *last = xcalloc(search->paths.nodes.count, sizeof(*last));
    for (uint32_t block = 0; block < search->count; block++) {
        struct place place = {search->ranks[block].node, mask_of(search, block),
                              search->chains ? search->chains[block] : 0};
        if (!place.node)
            continue;
        struct booking *own = &last[place.node];
        if (!own->place.node || own->place.mask != place.mask || own->place.chain != place.chain) {
            own->place = place;
            uint32_t id = intern_add(&places, &own->place, sizeof(place));
            own->holder = id < found.count ? found.items[id]
                                           : VEC_PUSH(&found, find_holder(search, holders, place));
        }
        holders->nodes.items[own->holder].linked += search->ranks[block].is_linked;
        holders->nodes.items[own->holder].in_trees += path_node(search, place.node)->in_trees != 0;
        search->ranks[block].holder = own->holder;
    }
    holders->of_blocks = &TAKE(search->ranks)->holder;
}

void dominators_find(const struct graph *graph, struct holders *ret)
{
    size_t count = graph->heap->blocks.count;
    struct search search = {
        .graph = graph,
        .count = count,
        .ranks = xcalloc(count + 1, sizeof(union rank)),
        .next_sharers = INTMAP_OF(uint32_t),
    };
    // A new page that is read before it is written takes two faults.
    memset(search.ranks, 0, count * sizeof(*search.ranks));
    for (size_t block = 0; block < count; block++)
        search.has_owned |= graph->kinds->of_blocks[block].is_owned;
    holders_init(&search.paths, graph);
    dominators_find_paths(&search);
    unsigned gaps = find_masks(&search);

    search.chains = gaps ? xcalloc(count + 1, sizeof(uint32_t)) : NULL;
    VEC_PUSH(&search.sharers, {0});
    for (uint32_t depth = 1; depth <= HOLDERS_MAX_DEPTH; depth++) {
        if (gaps >> (depth - 1) & 1)
            find_sharers(&search, depth);
    }
    holders_init(ret, graph);
    book(&search, ret);

    holders_free(&search.paths);
    free(search.cleared);
    free(search.chains);
    free(search.sharers.items);
    intmap_clear(&search.next_sharers);
    free(search.queue.items);
    free(search.step.items);
}
