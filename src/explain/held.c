#include "explain/held.h"

#include <xxhash.h>

#include "base/text.h"

#define LEAST_NAMED_BYTES 1024
#define LEAST_LINKED_BLOCKS 16
#define HEADER_BYTES 8

// A large block may have been touched only in part.
int64_t held_resident_bytes(const struct heap *heap, uint32_t block)
{
    uint64_t bytes = heap_block_bytes(heap, block);
    if (bytes <= 2 * MIN_PAGE_BYTES)
        return (int64_t)bytes + HEADER_BYTES;
    AUTO(vec_freep) range_list data = {0};
    image_find_data(heap->image, heap->blocks.items[block], &data);
    return (int64_t)range_list_overlap(&data, heap->blocks.items[block], 0);
}

static void name_holders(const struct leaks *leaks, held_steps *steps)
{
    struct held_step *holders = steps->items;
    for (size_t i = steps->count; i-- > 1;)
        holders[holders[i].parent].retained_bytes += holders[i].retained_bytes +=
            holders[i].own_bytes;
    for (uint32_t i = 1; i < steps->count; i++) {
        if (holders[i].retained_bytes < LEAST_NAMED_BYTES)
            continue;
        AUTO(freep) char *name = holders_name(&leaks->reach.holders, &leaks->kinds, i);
        holders[i].name = text_copy_without(name, " (chain)");
        holders[i].path = XXH3_64bits_withSeed(holders[i].name, strlen(holders[i].name),
                                               holders[holders[i].parent].path) |
                          1;
    }
}

// A list that has a root at each end is shared out between them.
static void find_allies(const struct holders *holders, held_steps *steps)
{
    const struct holder *nodes = holders->nodes.items;
    VEC_FOREACH (node, &holders->nodes) {
        const struct holder *other = &nodes[node->link];
        if (node->own.blocks >= LEAST_LINKED_BLOCKS && other->own.blocks >= LEAST_LINKED_BLOCKS &&
            node->retained.bytes > nodes[node->root].retained.bytes / 2 &&
            other->retained.bytes > nodes[other->root].retained.bytes / 2)
            steps->items[MAX(node->root, other->root)].ally = MIN(node->root, other->root);
    }
}

int64_t held_copy(const struct leaks *leaks, held_steps *steps)
{
    VEC_FOREACH (node, &leaks->reach.holders.nodes)
        VEC_PUSH(steps, {.parent = node->parent});
    for (uint32_t block = 0; block < leaks->heap.blocks.count; block++) {
        if (leaks->reach.classes[block] <= REACH_INDIRECTLY_LOST || leaks_is_unheld(leaks, block))
            continue;
        struct held_step *step = &steps->items[leaks_holder_of(leaks, block)];
        step->own_blocks++;
        step->own_bytes += held_resident_bytes(&leaks->heap, block);
    }
    name_holders(leaks, steps);
    find_allies(&leaks->reach.holders, steps);
    return steps->items[0].retained_bytes;
}

void held_free(held_steps *steps)
{
    VEC_FOREACH (step, steps)
        free(step->name);
    free(steps->items);
}
