#include "heap/heap.h"

#include <string.h>

#include "base/file.h"
#include "heap/glibc.h"
#include "heap/jemalloc.h"

#define CLUSTER_GAP_BYTES (4 * MIB)
#define BLOCKS_PER_SLOT 4

static const char *find_other_allocator(const struct image *image)
{
    static const char *const names[] = {"jemalloc", "tcmalloc", "mimalloc", "musl"};
    VEC_FOREACH (mapping, &image->maps.list) {
        const char *file = file_base_name(mapping->path);
        for (size_t i = 0; strstr(file, ".so") && i < ARRAY_SIZE(names); i++) {
            if (strstr(file, names[i]))
                return names[i];
        }
    }
    return NULL;
}

struct error *heap_walk(struct image *image, struct heap *ret)
{
    *ret = (struct heap){.image = image, .other = find_other_allocator(image)};
    size_t warning_count = image->warnings.count;
    AUTO(glibc_arenas_free) struct glibc_arenas arenas = {0};
    glibc_find_arenas(image, &arenas);
    ret->arena_count = arenas.list.count;
    if (arenas.list.count)
        TRY(glibc_walk(&arenas, ret));

    AUTO(vec_freep) range_list metadata = {0};
    jemalloc_find_base(image, &metadata);
    if (metadata.count && !ret->other)
        ret->other = "jemalloc";
    if (ret->is_walked && ret->other)
        VEC_PUSH(&image->warnings,
                 image_fill_advice(image, xasprintf("it also uses %s, whose blocks are not counted "
                                                    "here; `heapsnap -p PID --leaks` records them",
                                                    ret->other)));
    ret->is_partial = image->warnings.count > warning_count;
    return NULL;
}

void heap_of_blocks(struct image *image, range_list *blocks, struct heap *ret)
{
    *ret = (struct heap){.image = image, .blocks = TAKE_LEAVING(*blocks, (range_list){0})};
    VEC_APPEND(&ret->owned, ret->blocks.items, ret->blocks.count);
    jemalloc_find_base(image, &ret->owned);
    jemalloc_find_caches(image, &ret->owned);
    heap_index(ret);
}

void heap_free(struct heap *heap)
{
    free(heap->blocks.items);
    free(heap->owned.items);
    free(heap->trimmable.items);
    free(heap->clusters.items);
    free(heap->slots.items);
}

char *heap_explain_unwalked(const struct heap *heap)
{
    AUTO(freep)
    char *remedy = image_fill_advice(
        heap->image, xstrdup("`heapsnap -p PID --leaks` finds what it loses while it is recorded"));
    if (heap->other)
        return xasprintf("%s uses %s, whose heap cannot be walked; %s", heap->image->title,
                         heap->other, remedy);
    if (heap->image->is_damaged)
        return xasprintf("no glibc heap was found in what is left of %s", heap->image->title);
    return xasprintf(
        "no glibc heap was found in %s: it has another allocator, or has not called malloc; %s",
        heap->image->title, remedy);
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
