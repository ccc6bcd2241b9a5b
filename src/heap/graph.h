// Which block points at which. The memory is read once, in order and on all cores, so that no
// search has to read it again: a clone's can be read only by system calls.
#pragma once

#include "heap/kinds.h"
#include "image/reader.h"

#define GRAPH_BATCH_BLOCKS 16384

/** An edge is a block's number, with this bit if the pointer is to somewhere inside it. */
#define GRAPH_INTERIOR (1U << 31)

struct graph {
    const struct heap *heap;
    const struct kinds *kinds;
    index_list *batches; // the edges of each GRAPH_BATCH_BLOCKS blocks
    uint32_t *ends;      // of each block's edges in its batch
    atomic_size_t next_batch;
};

struct graph_edges {
    const uint32_t *first, *end;
};

void graph_build(const struct heap *heap, const struct kinds *kinds, struct graph *ret);
void graph_free(struct graph *graph);

static inline struct graph_edges graph_edges_of(const struct graph *graph, uint32_t block)
{
    const uint32_t *edges = graph->batches[block / GRAPH_BATCH_BLOCKS].items;
    return (struct graph_edges){edges + (block % GRAPH_BATCH_BLOCKS ? graph->ends[block - 1] : 0),
                                edges + graph->ends[block]};
}

/** The edge that @pointer makes, or HEAP_NO_BLOCK. */
uint32_t graph_edge_to(const struct graph *graph, uint64_t pointer);

/** Whether @addr lies in the buffer of a short std::string, and so holds no pointer. */
bool graph_is_in_short_string(const struct heap *heap, uint64_t addr);

/** Is told of the word at @addr, whose value @pointer makes @edge. */
typedef void graph_visitor(void *context, uint64_t addr, uint64_t pointer, uint32_t edge);

/** Visits the aligned words in @range that point at a block. */
void graph_scan(const struct graph *graph, struct reader *reader, struct range range,
                graph_visitor *visit, void *context);
