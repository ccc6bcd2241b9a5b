#include "heap/trail.h"

#define MAX_RING_BLOCKS 20000 // that are searched

/** A block that the search has come to. */
struct visit {
    uint32_t block, before; // the latter is a visit, or HEAP_NO_BLOCK
};

struct search {
    const struct graph *graph;
    enum graph_strength weakest;
    uint32_t goal;
    VEC(struct visit) visits;
    uint8_t *seen; // a bit for each block
};

static void search_free(struct search *search)
{
    free(search->visits.items);
    free(search->seen);
}

static struct search search_new(const struct graph *graph, uint32_t goal,
                                enum graph_strength weakest)
{
    return (struct search){graph, weakest, goal,
                           .seen = xzalloc(graph->heap->blocks.count / 8 + 1)};
}

// Tells whether the goal was among them, and so is the last visit.
static bool follow(struct search *search, struct graph_edges edges, uint32_t before)
{
    for (const struct graph_edge *edge = edges.first; edge < edges.end; edge++) {
        uint8_t bit = (uint8_t)(1U << edge->target % 8);
        if (edge->strength > search->weakest || search->seen[edge->target / 8] & bit)
            continue;
        search->seen[edge->target / 8] |= bit;
        VEC_PUSH(&search->visits, {edge->target, before});
        if (edge->target == search->goal)
            return true;
    }
    return false;
}

static bool spread(struct search *search, size_t most)
{
    for (uint32_t i = 0; i < MIN(search->visits.count, most); i++) {
        if (follow(search, graph_edges_of(search->graph, search->visits.items[i].block), i))
            return true;
    }
    return false;
}

static bool find_edge(struct graph_edges edges, uint32_t target, struct trail_step *step)
{
    step->edge.strength = GRAPH_DEAD;
    GRAPH_FOREACH (edge, offset, edges) {
        if (edge->target == target && edge->strength < step->edge.strength) {
            step->edge = *edge;
            step->offset = offset;
        }
    }
    return step->edge.strength != GRAPH_DEAD;
}

static void find_root(const struct graph *graph, uint32_t target, struct trail_step *ret)
{
    ret->edge.strength = GRAPH_DEAD;
    for (uint32_t i = 0; i < graph->roots.count; i++) {
        struct trail_step step = {.source = HEAP_NO_BLOCK, .root = i};
        if (find_edge(graph_root_edges(graph, &graph->roots.items[i]), target, &step) &&
            step.edge.strength < ret->edge.strength)
            *ret = step;
    }
}

// Adds the steps to the last visit, given the one that led to the first.
static void add_steps(const struct search *search, struct trail_step first, trail *steps)
{
    const struct visit *visits = search->visits.items;
    size_t start = steps->count;
    const struct visit *visit = &visits[search->visits.count - 1];
    for (; visit->before != HEAP_NO_BLOCK; visit = &visits[visit->before]) {
        struct trail_step step = {.source = visits[visit->before].block};
        find_edge(graph_edges_of(search->graph, step.source), visit->block, &step);
        VEC_PUSH(steps, step);
    }
    if (first.source != HEAP_NO_BLOCK)
        find_edge(graph_edges_of(search->graph, first.source), visit->block, &first);
    else
        find_root(search->graph, visit->block, &first);
    VEC_PUSH(steps, first);
    for (size_t end = steps->count - 1; start < end; start++, end--) {
        struct trail_step step = steps->items[start];
        steps->items[start] = steps->items[end];
        steps->items[end] = step;
    }
}

void trail_from_root(const struct graph *graph, uint32_t block, trail *steps)
{
    for (enum graph_strength weakest = GRAPH_FIRM; weakest < GRAPH_DEAD; weakest++) {
        AUTO(search_free) struct search search = search_new(graph, block, weakest);
        bool found = false;
        for (size_t i = 0; i < graph->roots.count && !found; i++)
            found = follow(&search, graph_root_edges(graph, &graph->roots.items[i]), HEAP_NO_BLOCK);
        if (found || spread(&search, SIZE_MAX)) {
            add_steps(&search, (struct trail_step){.source = HEAP_NO_BLOCK}, steps);
            return;
        }
    }
}

// A ring of owners is why its blocks were never freed. Any other may be a mere pointer back.
void trail_find_ring(const struct graph *graph, uint32_t block, trail *steps)
{
    for (enum graph_strength weakest = GRAPH_OWNING; weakest <= GRAPH_FIRM; weakest++) {
        AUTO(search_free) struct search search = search_new(graph, block, weakest);
        follow(&search, graph_edges_of(graph, block), HEAP_NO_BLOCK);
        if (spread(&search, MAX_RING_BLOCKS)) {
            add_steps(&search, (struct trail_step){.source = block}, steps);
            return;
        }
    }
}

size_t trail_find_pointers(const struct graph *graph, uint32_t block, size_t most, trail *steps)
{
    trail found[GRAPH_DEAD] = {0};
    size_t count = 0, roots = graph->roots.count;
    for (size_t i = 0; i < roots + graph->heap->blocks.count; i++) {
        struct trail_step step = {.source = i < roots ? HEAP_NO_BLOCK : (uint32_t)(i - roots),
                                  .root = (uint32_t)i};
        if (!find_edge(i < roots ? graph_root_edges(graph, &graph->roots.items[i])
                                 : graph_edges_of(graph, step.source),
                       block, &step))
            continue;
        count++;
        if (found[step.edge.strength].count < most)
            VEC_PUSH(&found[step.edge.strength], step);
    }
    for (size_t i = 0; i < ARRAY_SIZE(found); i++) {
        VEC_APPEND(steps, found[i].items, MIN(found[i].count, most - steps->count));
        free(found[i].items);
    }
    return count;
}
