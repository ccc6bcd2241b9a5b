#include "heap/walk/walk.h"

#include "heap/allocators.h"
#include "heap/walk/jemalloc/jemalloc.h"
#include "heap/walk/walker.h"

static const struct heap_walker *const walkers[] = {&heap_walker_glibc};

struct error *heap_walk_quietly(struct image *image, struct heap *ret)
{
    *ret = (struct heap){.image = image, .other = allocators_beside_glibc(image)};
    for (size_t i = 0; i < ARRAY_SIZE(walkers); i++)
        TRY(walkers[i]->walk(ret));

    AUTO(vec_freep) range_list metadata = {0};
    jemalloc_find_base(image, &metadata);
    if (metadata.count && !ret->other)
        ret->other = "jemalloc";
    if (ret->is_walked && ret->other)
        heap_leave_out(
            ret, image_fill_advice(image, xasprintf("it also uses %s, whose blocks are not counted "
                                                    "here; `heapsnap -p PID --leaks` records them",
                                                    ret->other)));
    return NULL;
}

void heap_warn_of_omissions(const struct heap *heap)
{
    VEC_FOREACH (omission, &heap->omissions)
        string_list_add(&heap->image->warnings, "%s", *omission);
}

struct error *heap_walk(struct image *image, struct heap *ret)
{
    TRY(heap_walk_quietly(image, ret));
    heap_warn_of_omissions(ret);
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
