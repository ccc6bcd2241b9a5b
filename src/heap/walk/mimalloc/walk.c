#include "heap/walk/mimalloc/mimalloc.h"
#include "heap/walk/walker.h"

#define LIST_FLAGS 3ULL

// A thread that extends a page, or gathers its lists, has the page in hand.
bool mimalloc_add_page(struct slabs *slabs, const struct mimalloc_page *page)
{
    struct heap *heap = slabs->heap;
    struct slab *slab =
        slabs_add(slabs, (struct slab){page->slices.start, page->slices.end, page->first,
                                       page->slot_bytes, .count = page->capacity});
    if (!slab) {
        slabs_report(slabs, "mimalloc's page", page->slices.start);
        return false;
    }
    int64_t free = slabs_free_list(slabs, slab, page->free);
    int64_t local = slabs_free_list(slabs, slab, page->local_free);
    int64_t remote = slabs_free_list(slabs, slab, page->remote_free & ~LIST_FLAGS);
    bool are_sound = free >= 0 && local >= 0 && remote >= 0;
    if (!are_sound || free + local + page->used != page->capacity) {
        if (!slabs_is_in_hand(slabs, page->record) && !(are_sound && heap->image->is_running)) {
            slabs->list.count--;
            slabs_report(slabs, "mimalloc's page", page->slices.start);
            return false;
        }
        VEC_PUSH(&heap->doubtful, page->slices);
    } else if (page->capacity == 1 && slabs_is_in_hand(slabs, page->record)) {
        VEC_PUSH(&heap->doubtful, page->slices);
    }
    if (page->has_aligned)
        VEC_PUSH(&heap->aligned, page->slices);
    return true;
}

static struct error *walk_mimalloc(struct heap *heap)
{
    AUTO(slabs_free) struct slabs slabs;
    slabs_init(&slabs, heap, NULL);
    if (mimalloc_read_segments(&slabs) || mimalloc_read_arenas(&slabs))
        slabs_finish(&slabs);
    return NULL;
}

const struct heap_walker heap_walker_mimalloc = {"mimalloc", walk_mimalloc, false};
