#include "explain/held.h"

#define LEAST_NAMED_BYTES 1024

// A large block may have been touched only in part.
int64_t held_resident_bytes(const struct heap *heap, uint32_t block)
{
    uint64_t bytes = heap_block_bytes(heap, block);
    if (bytes <= 2 * MIN_PAGE_BYTES)
        return (int64_t)(bytes + heap->header_bytes);
    AUTO(vec_freep) range_list data = {0};
    image_find_data(heap->image, heap_block(heap, block), &data);
    return (int64_t)range_list_overlap(&data, heap_block(heap, block));
}

/** Go writes nothing to fresh memory, so even a small object may not be resident. */
struct residence {
    range_list data;
    size_t next;
    double share; // of the pages with no data, those that are resident all the same
};

static void find_residence(const struct heap *heap, struct residence *ret)
{
    double resident = 0, whole = 0, stored = 0;
    VEC_FOREACH (range, &heap->collected)
        image_find_data(heap->image, *range, &ret->data);
    VEC_FOREACH (mapping, &heap->image->maps.list) {
        if (!heap_is_collected(heap, mapping->start) || !mapping->rss_bytes)
            continue;
        resident += (double)(mapping->rss_bytes + mapping->swap_bytes);
        whole += (double)(mapping->end - mapping->start);
        stored +=
            (double)range_list_overlap(&ret->data, (struct range){mapping->start, mapping->end});
    }
    ret->share = resident > stored ? MIN((resident - stored) / (whole - stored), 1) : 0;
}

// Blocks come in order.
static int64_t collected_bytes(struct residence *residence, struct range block)
{
    const range_list *data = &residence->data;
    while (residence->next < data->count && data->items[residence->next].end <= block.start)
        residence->next++;
    uint64_t stored = 0;
    for (size_t i = residence->next; i < data->count && data->items[i].start < block.end; i++)
        stored += MIN(data->items[i].end, block.end) - MAX(data->items[i].start, block.start);
    return (int64_t)stored +
           (int64_t)(residence->share * (double)(block.end - block.start - stored));
}

// What goroutines of one pile share with others is theirs, if there is some of it for each.
static void find_piles(const struct holders *holders, held_steps *steps)
{
    AUTO(intmap_clear) struct intmap largest = INTMAP_OF(uint32_t); // by the step of their root
    for (uint32_t i = 1; i < steps->count; i++) {
        uint32_t *pile =
            steps->items[i].is_of_tasks
                ? intmap_insert(&largest, holders->nodes.items[steps->items[i].parent].step, NULL)
                : NULL;
        if (pile && (!*pile || steps->items[i].elements > steps->items[*pile].elements))
            *pile = i;
    }
    for (uint32_t i = 1; i < steps->count; i++) {
        struct held_step *step = &steps->items[i];
        uint32_t first = holders_first_step(holders, i);
        const uint32_t *pile =
            step->is_shared && !step->parent && first ? intmap_find(&largest, first) : NULL;
        if (pile && steps->items[*pile].elements > HELD_FEW_ELEMENTS &&
            step->own_blocks >= steps->items[*pile].elements / 2)
            step->pile = *pile;
    }
}

static void name_holders(const struct leaks *leaks, held_steps *steps)
{
    struct held_step *holders = steps->items;
    for (size_t i = steps->count; i-- > 1;)
        holders[holders[i].parent].retained_bytes += holders[i].retained_bytes +=
            holders[i].own_bytes;
    AUTO(freep) uint64_t *keys = holders_keys(&leaks->holders);
    for (uint32_t i = 1; i < steps->count; i++) {
        if (holders[i].retained_bytes < LEAST_NAMED_BYTES)
            continue;
        holders[i].name = holders_path(&leaks->holders, i);
        holders[i].contents = holders_contents(&leaks->holders, i);
        holders[i].last_name = holders_name(&leaks->holders, i);
        holders[i].elements = leaks->holders.nodes.items[i].elements;
        holders[i].key = keys[i];
        holders[i].is_member = holders_is_named(leaks->holders.nodes.items[i].step);
        holders[i].is_shared =
            holders_sort_of(leaks->holders.nodes.items[i].step) == HOLDERS_SHARED;
        holders[i].is_pinned = holders_is_pinned(&leaks->holders.nodes.items[i]);
        holders[i].is_of_tasks =
            holders_member(&leaks->holders, i) && holders_member(&leaks->holders, i)->is_of_tasks;
        holders[i].advice =
            holders_member(&leaks->holders, i) ? holders_member(&leaks->holders, i)->advice : NULL;
        holders[i].is_container = holders_element(&leaks->holders, i) != NULL;
    }
}

// Returns its bytes.
static int64_t mark_garbage(const struct objects *objects, held_steps *steps)
{
    int64_t bytes = 0;
    for (size_t i = 1; objects && objects->garbage_name && i < steps->count; i++) {
        struct held_step *step = &steps->items[i];
        step->is_garbage = step->parent
                               ? steps->items[step->parent].is_garbage
                               : step->name && strcmp(step->name, objects->garbage_name) == 0;
        step->advice = step->is_garbage ? objects->garbage_advice : step->advice;
        bytes += step->is_garbage ? step->own_bytes : 0;
    }
    return bytes;
}

int64_t held_copy(const struct leaks *leaks, held_steps *steps)
{
    VEC_FOREACH (node, &leaks->holders.nodes)
        VEC_PUSH(steps, {.parent = node->parent});
    struct residence residence = {0};
    find_residence(&leaks->heap, &residence);
    for (uint32_t block = 0; block < leaks->heap.blocks.count; block++) {
        if (!reach_is_held(&leaks->reach, block) || leaks_is_unheld(leaks, block))
            continue;
        struct held_step *step = &steps->items[leaks_holder_of(leaks, block)];
        step->own_blocks += !leaks->kinds.of_blocks[block].is_part;
        struct range range = heap_block(&leaks->heap, block);
        bool is_collected = heap_is_collected(&leaks->heap, range.start);
        int64_t bytes = is_collected ? collected_bytes(&residence, range)
                                     : held_resident_bytes(&leaks->heap, block);
        step->own_bytes += bytes;
        step->absent_bytes += is_collected ? (int64_t)(range.end - range.start) - bytes : 0;
        step->recycled_bytes += held_is_recycled(&leaks->heap, block) ? bytes : 0;
    }
    free(residence.data.items);
    name_holders(leaks, steps);
    find_piles(&leaks->holders, steps);
    return steps->items[0].retained_bytes - mark_garbage(leaks->heap.objects, steps);
}

void held_free(held_steps *steps)
{
    VEC_FOREACH (step, steps) {
        free(step->name);
        free(step->last_name);
        free(step->contents);
    }
    free(steps->items);
}
