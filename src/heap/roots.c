#include "heap/roots.h"

#include "base/intmap.h"
#include "base/units.h"
#include "x86/registers.h"

#define CONTROL_REACH (2 * PAGE_BYTES) // within which of a stack's top its control block starts

// A control block starts with its own address, and has it again two words on. The guard page below
// a stack keeps it from being joined to other memory.
bool roots_is_stack(struct image *image, const struct mapping *mapping, uint64_t *ret_pointer)
{
    *ret_pointer = 0;
    if (strcmp(mapping->path, "[stack]") == 0)
        return true;
    const struct mapping *below = mapping > image->maps.list.items ? mapping - 1 : NULL;
    uint64_t words[CONTROL_REACH / 8], start = mapping->end - sizeof(words);
    if (!mapping->writable || !maps_is_anonymous(mapping) ||
        mapping->end - mapping->start < 2 * sizeof(words) ||
        (below && below->end == mapping->start && below->writable) ||
        !image_read(image, start, words, sizeof(words)))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(words) && !*ret_pointer; i += 8) {
        if (words[i] == start + i * 8 && words[i + 2] == words[i])
            *ret_pointer = words[i];
    }
    return *ret_pointer != 0;
}

static void add_root(const struct heap *heap, struct root root, root_list *roots)
{
    AUTO(vec_freep) range_list parts = {0};
    range_list_add_except(&parts, root.range, &heap->owned);
    VEC_FOREACH (part, &parts) {
        root.range = *part;
        VEC_PUSH(roots, root);
    }
}

static const struct image_thread *thread_in(const struct intmap *by_mapping,
                                            const struct mapping *mapping)
{
    const struct image_thread *const *thread = intmap_find(by_mapping, mapping->end);
    return thread ? *thread : NULL;
}

static void note_thread(const struct image *image, const struct image_thread *thread, uint64_t addr,
                        struct intmap *by_mapping)
{
    const struct mapping *mapping = maps_find(&image->maps, addr);
    const struct image_thread **slot =
        mapping ? intmap_insert(by_mapping, mapping->end, NULL) : NULL;
    if (slot && (!*slot || thread->regs.rsp < (*slot)->regs.rsp))
        *slot = thread;
}

// What lies below the stack pointer is dead, and so is the whole stack of a thread that has exited,
// which libc keeps for the next. A thread on some other stack may come back to any part of its own.
static void add_mapping(const struct heap *heap, const struct mapping *mapping,
                        const struct image_thread *on_it, const struct image_thread *owner,
                        root_list *roots)
{
    struct root root = {{mapping->start, mapping->end}, ROOT_MAPPING, mapping, NULL};
    uint64_t pointer;
    if (!roots_is_stack(heap->image, mapping, &pointer)) {
        if (owner && mapping->end - mapping->start <= 16 * PAGE_BYTES && !mapping->inode)
            root = (struct root){root.range, ROOT_THREAD_LOCAL, mapping, owner};
        add_root(heap, root, roots);
        return;
    }

    root.type = ROOT_STACK;
    root.thread = on_it ? on_it : owner;
    if (on_it && (!pointer || on_it->regs.fs_base == pointer))
        root.range.start = MAX(on_it->regs.rsp - RED_ZONE_BYTES, mapping->start);
    else if (pointer && !root.thread && heap->image->has_all_threads)
        root.range.start = pointer;
    add_root(heap, root, roots);
}

static uint64_t missing_bytes(const struct image *image, const struct mapping *mapping)
{
    if (!mapping->writable || mapping->flags & MAPPING_DEVICE ||
        mapping->known_bytes == mapping->end - mapping->start)
        return 0;
    if (image->has_details)
        return mapping->shared ? 0 : mapping->anonymous_bytes + mapping->swap_bytes;
    return mapping->inode ? 0 : mapping->end - mapping->start - mapping->known_bytes;
}

void roots_find(const struct heap *heap, root_list *roots)
{
    struct image *image = heap->image;
    AUTO(intmap_clear) struct intmap by_stack = INTMAP_OF(void *);
    AUTO(intmap_clear) struct intmap by_pointer = INTMAP_OF(void *);
    VEC_FOREACH (thread, &image->threads) {
        note_thread(image, thread, thread->regs.rsp, &by_stack);
        note_thread(image, thread, thread->regs.fs_base, &by_pointer);
    }

    uint64_t missing = 0;
    VEC_FOREACH (mapping, &image->maps.list) {
        if (image_is_gate_data(image, mapping) || (mapping->executable && !mapping->writable))
            continue;
        missing += missing_bytes(image, mapping);
        if (mapping->known_bytes)
            add_mapping(heap, mapping, thread_in(&by_stack, mapping),
                        thread_in(&by_pointer, mapping), roots);
    }

    const char *effect = "so blocks that only it points to will look lost; -p PID reads everything";
    if (image->is_damaged)
        string_list_add(&image->warnings, "the core lacks part of the memory, %s", effect);
    else if (missing)
        string_list_add(&image->warnings, "the core lacks %s of writable memory (%s), %s",
                        units_size((double)missing).text,
                        image->has_details ? "MADV_DONTDUMP or coredump_filter"
                                           : "unused, or MADV_DONTDUMP",
                        effect);
}
