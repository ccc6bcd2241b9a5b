#include "heap/heap.h"

#define CLUSTER_GAP_BYTES (4 * MIB)
#define BLOCKS_PER_SLOT 4

void heap_leave_out(struct heap *heap, char *what)
{
    heap->is_partial = true;
    VEC_PUSH(&heap->omissions, what);
}

void heap_free(struct heap *heap)
{
    free(heap->blocks.items);
    free(heap->owned.items);
    free(heap->trimmable.items);
    string_list_free(&heap->omissions);
    free(heap->clusters.items);
    free(heap->slots.items);
}

static void add_cluster(struct heap *heap, size_t first, size_t end)
{
    const struct range *blocks = heap->blocks.items;
    struct heap_cluster cluster = {blocks[first].start, blocks[end - 1].end, heap->slots.count, 0};
    while ((cluster.end - cluster.start) >> cluster.shift > (end - first) / BLOCKS_PER_SLOT + 1)
        cluster.shift++;
    VEC_PUSH(&heap->clusters, cluster);

    // One more slot than is needed ends the search in the last.
    for (uint64_t slot = 0; slot <= ((cluster.end - cluster.start) >> cluster.shift) + 1; slot++) {
        while (first + 1 < end && blocks[first].end - cluster.start <= slot << cluster.shift)
            first++;
        VEC_PUSH(&heap->slots, (uint32_t)first);
    }
}

void heap_index(struct heap *heap)
{
    range_list_sort(&heap->blocks);
    range_list_join(&heap->owned);
    heap->clusters.count = heap->slots.count = 0;
    heap->in_use = (struct heap_total){0};

    // Of blocks that overlap, which only damage or a missed free can cause, the first stands.
    struct range *blocks = heap->blocks.items;
    size_t count = 0, first = 0;
    for (size_t i = 0; i < heap->blocks.count; i++) {
        if (blocks[i].start >= blocks[i].end || (count && blocks[i].start < blocks[count - 1].end))
            continue;
        if (count && blocks[i].start - blocks[count - 1].end > CLUSTER_GAP_BYTES) {
            add_cluster(heap, first, count);
            first = count;
        }
        blocks[count++] = blocks[i];
        heap_total_add(&heap->in_use, blocks[i].end - blocks[i].start);
    }
    heap->blocks.count = count;
    if (count)
        add_cluster(heap, first, count);
}

uint32_t heap_find(const struct heap *heap, uint64_t addr)
{
    size_t index = RANGE_SEARCH(&heap->clusters, addr);
    if (index == heap->clusters.count || addr < heap->clusters.items[index].start)
        return HEAP_NO_BLOCK;
    const struct heap_cluster *cluster = &heap->clusters.items[index];
    const uint32_t *slot =
        &heap->slots.items[cluster->first_slot + ((addr - cluster->start) >> cluster->shift)];

    uint32_t low = slot[0], high = slot[1];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (heap->blocks.items[middle].end <= addr)
            low = middle + 1;
        else
            high = middle;
    }
    return addr >= heap->blocks.items[low].start ? low : HEAP_NO_BLOCK;
}
