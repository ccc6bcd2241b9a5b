#include "analysis/leaks_running.h"

#include "analysis/leaks.h"
#include "image/reader.h"
#include "runtime/runtime.h"

#define MAX_FIELDS (256 * KIB)
#define MAX_GROWTH_BYTES (64 * MIB) // of a mapping, while the fields are sought

static void find_room_for_blocks(const struct process *process, range_list *room)
{
    AUTO(maps_free) struct maps maps = {0};
    if (error_failed(maps_read(process, &maps)))
        return;
    VEC_FOREACH (mapping, &maps.list) {
        if (mapping->writable && maps_is_anonymous(mapping))
            VEC_PUSH(room, {mapping->start, mapping->end + MAX_GROWTH_BYTES});
    }
    range_list_join(room);
}

// The head of a growing list always leads to a block that is newer than the walk. The next walk
// will know that block, by when the head has moved on again.
static void find_fields_ahead(const struct process *process, const struct heap *heap,
                              image_words *fields)
{
    AUTO(vec_freep) range_list room = {0};
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    find_room_for_blocks(process, &room);
    for (size_t i = 0; room.count && i < heap->blocks.count; i++) {
        struct range block = heap_block(heap, i);
        AUTO(vec_freep) range_list data = {0};
        bool is_small = block.end - block.start <= READER_MAX_BYTES;
        if (!is_small)
            image_find_data(heap->image, block, &data);
        for (size_t part = 0; part < (is_small ? 1 : data.count); part++) {
            struct range range = is_small ? block : data.items[part];
            for (uint64_t addr = ALIGN_UP(range.start, 8); addr + 8 <= range.end; addr += 8) {
                uint64_t word = reader_word(reader, addr);
                if (word % 8 == 0 && word >= room.items[0].start && fields->count < MAX_FIELDS &&
                    heap_find(heap, word) == HEAP_NO_BLOCK &&
                    range_list_overlap(&room, (struct range){word, word + 1}))
                    VEC_PUSH(fields, {addr, word});
            }
        }
    }
}

// A pointer can move past the search of a running process, but hardly twice.
struct error *leaks_read_again(const struct process *process, struct live_options options,
                               struct image **image)
{
    AUTO(leaks_free) struct leaks first = {0};
    AUTO(vec_freep) range_list suspects = {0};
    AUTO(string_list_free)
    string_list warnings = TAKE_LEAVING((*image)->warnings, (string_list){0});
    TRY(runtime_walk_quietly(*image, &first.heap));
    if (first.heap.is_walked)
        leaks_find(&first);
    for (uint32_t block = 0; block < first.heap.blocks.count; block++) {
        if (leaks_is_unheld(&first, block))
            VEC_PUSH(&suspects, heap_block(&first.heap, block));
    }
    AUTO(vec_freep) image_words fields = {0};
    if (first.heap.allocator)
        find_fields_ahead(process, &first.heap, &fields);
    image_close(TAKE(*image));

    options.must_run = true;
    TRY(live_open(process, &options, image));
    string_list_free(&(*image)->warnings);
    (*image)->warnings = TAKE_LEAVING(warnings, (string_list){0});
    (*image)->suspects = TAKE_LEAVING(suspects, (range_list){0});
    (*image)->first_fields = TAKE_LEAVING(fields, (image_words){0});
    return NULL;
}
