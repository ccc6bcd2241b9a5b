// Free blocks are linked by their first words. A chain that a thread has taken off one list and not
// yet put on another counts as in use, and that thread's registers or stack hold it.
#include <inttypes.h>

#include "base/intmap.h"
#include "heap/walk/tcmalloc/tcmalloc.h"

#define MAX_BATCH_BLOCKS 32768
#define TAIL_WORDS 32 // of a thread's cache, after its lists, in which its links are

struct free_list {
    uint64_t head;
    uint32_t length, marks[3], slot_bytes, padding;
};

static bool is_slot(const struct slabs *slabs, uint64_t addr, uint64_t slot_bytes)
{
    struct range slot = slabs_find_used(slabs, addr);
    return slot.end && slot.start == addr && slot.end - slot.start == slot_bytes;
}

// It ends, since no slot is freed twice.
static void empty_list(struct slabs *slabs, uint64_t addr, uint64_t slot_bytes, bool is_doubtful)
{
    for (; is_slot(slabs, addr, slot_bytes); addr = reader_word(slabs->reader, addr)) {
        slabs_set_aside(slabs, addr, &slabs->heap->cached);
        if (is_doubtful)
            VEC_PUSH(&slabs->heap->doubtful, {addr, addr + slot_bytes});
    }
    if (addr && ++slabs->damaged_count <= SLABS_REPORTED)
        heap_leave_out(slabs->heap, xasprintf("a list of tcmalloc's leads to 0x%" PRIx64 " and is "
                                              "corrupt; the rest of it counts as in use",
                                              addr));
}

static bool is_batch(struct slabs *slabs, uint64_t addr, uint64_t tail, uint64_t slot_bytes)
{
    for (size_t i = 0; i < MAX_BATCH_BLOCKS && is_slot(slabs, addr, slot_bytes); i++) {
        uint64_t next = reader_word(slabs->reader, addr);
        if (addr == tail)
            return !next;
        addr = next;
    }
    return false;
}

// A batch is counted before it is stored, so under the lock the last may be one that has been
// handed out.
static void empty_central_list(struct slabs *slabs, const struct tcmalloc *tcmalloc, size_t class)
{
    struct tcmalloc_central central;
    image_read(slabs->heap->image, tcmalloc->central_addr + class * TCMALLOC_CENTRAL_BYTES,
               &central, sizeof(central));
    for (size_t i = 0; i < MIN(central.batch_count, ARRAY_SIZE(central.batches)); i++) {
        bool is_doubtful = (uint32_t)central.lock && i + 1 == central.batch_count;
        uint64_t head = central.batches[i].head;
        if (!is_doubtful || is_batch(slabs, head, central.batches[i].tail, tcmalloc->sizes[class]))
            empty_list(slabs, head, tcmalloc->sizes[class], is_doubtful);
    }
}

// A thread's cache starts with a list for each class, which has the size of that.
static bool empty_thread_cache(struct slabs *slabs, const struct tcmalloc *tcmalloc, uint64_t addr)
{
    struct free_list lists[TCMALLOC_MAX_CLASSES];
    struct image *image = slabs->heap->image;
    if ((uint32_t)image_word(image,
                             addr + sizeof(*lists) + offsetof(struct free_list, slot_bytes)) !=
        tcmalloc->sizes[1])
        return false;
    image_read(image, addr, lists, sizeof(lists));
    for (size_t class = 1; class < tcmalloc->class_count; class ++) {
        if (lists[class].slot_bytes != tcmalloc->sizes[class])
            return false;
    }
    for (size_t class = 1; class < tcmalloc->class_count; class ++)
        empty_list(slabs, lists[class].head, tcmalloc->sizes[class], false);
    VEC_PUSH(&slabs->heap->metadata, {addr, addr + tcmalloc->class_count * sizeof(*lists)});
    return true;
}

static void suspect(const struct slabs *slabs, uint64_t word, struct intmap *seen,
                    range_list *queue)
{
    bool is_new = false;
    const struct mapping *mapping = word % 64 ? NULL : maps_find(&slabs->heap->image->maps, word);
    if (word && mapping && maps_is_anonymous(mapping) && !slabs_find_used(slabs, word).end)
        intmap_insert(seen, word, &is_new);
    if (is_new)
        VEC_PUSH(queue, {word, word});
}

// A variable leads to the first cache, and each to the next. There is room for 96 lists, or for
// 128.
void tcmalloc_empty_caches(struct slabs *slabs, struct tcmalloc *tcmalloc)
{
    for (size_t class = 1; class < tcmalloc->class_count; class ++)
        empty_central_list(slabs, tcmalloc, class);

    AUTO(intmap_clear) struct intmap seen = INTMAP_OF(char);
    AUTO(vec_freep) range_list queue = {0};
    variables_rewind(&tcmalloc->variables);
    for (uint64_t word; (word = variables_next(&tcmalloc->variables));) {
        if (tcmalloc_is_near(tcmalloc, tcmalloc->variables.addr))
            suspect(slabs, word, &seen, &queue);
    }
    for (size_t i = 0; i < queue.count; i++) {
        uint64_t addr = queue.items[i].start, tail[TAIL_WORDS];
        if (!empty_thread_cache(slabs, tcmalloc, addr))
            continue;
        for (size_t room = 96; room <= TCMALLOC_MAX_CLASSES; room += 32) {
            image_read(slabs->heap->image, addr + room * sizeof(struct free_list), tail,
                       sizeof(tail));
            for (size_t k = 0; k < TAIL_WORDS; k++)
                suspect(slabs, tail[k], &seen, &queue);
        }
    }
}
