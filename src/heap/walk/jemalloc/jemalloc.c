#include "heap/walk/jemalloc/jemalloc.h"

#include "image/reader.h"

#define BASE_ALIGNMENT (2 * MIB)
#define TLS_REACH (64 * KIB)
#define BIN_BYTES 24
#define LEAST_BINS 30
#define MAX_STACK_BYTES (16 * KIB)

// Each block of metadata starts with its size, and with what is still unused at its end.
struct base_head {
    uint64_t bytes, next, bits, unused_addr, unused_bytes;
};

void jemalloc_find_base(struct image *image, range_list *found)
{
    VEC_FOREACH (extent, &image->extents) {
        for (uint64_t addr = ALIGN_UP(extent->start, BASE_ALIGNMENT);
             addr >= extent->start && addr < extent->end; addr += BASE_ALIGNMENT) {
            struct base_head head;
            if (image_read(image, addr, &head, sizeof(head)) && head.bytes &&
                head.bytes % BASE_ALIGNMENT == 0 && head.next % BASE_ALIGNMENT == 0 &&
                head.unused_addr - addr <= head.bytes &&
                head.unused_addr + head.unused_bytes == addr + head.bytes)
                VEC_PUSH(found, {addr, addr + head.bytes});
        }
    }
}

// A cache is an array of bins among the thread's variables. Each points into its own stack, and the
// stacks follow one another. What a bin has handed out lies below its pointer.
static void search_thread(struct reader *reader, uint64_t start, uint64_t end, range_list *found)
{
    for (uint64_t addr = start; addr < end; addr += 8) {
        uint64_t first = reader_word(reader, addr), last = first, bins = 1;
        for (uint64_t next; first % 8 == 0 && addr + bins * BIN_BYTES < end; last = next, bins++) {
            next = reader_word(reader, addr + bins * BIN_BYTES);
            if (next % 8 || next - last > MAX_STACK_BYTES || !next)
                break;
        }
        if (bins >= LEAST_BINS && last > first && maps_find(&reader->image->maps, first)) {
            VEC_PUSH(found, {ALIGN_DOWN(first, MIN_PAGE_BYTES), last});
            addr += (bins - 1) * BIN_BYTES;
        }
    }
}

void jemalloc_find_caches(struct image *image, range_list *found)
{
    AUTO(freep) struct reader *reader = reader_new(image);
    VEC_FOREACH (thread, &image->threads) {
        uint64_t pointer = thread->thread_pointer, start = pointer - TLS_REACH;
        const struct mapping *mapping = maps_find(&image->maps, pointer);
        if (mapping && thread->sp < pointer)
            start = MAX(start, ALIGN_UP(thread->sp, 8));
        if (mapping)
            search_thread(reader, MAX(start, mapping->start), pointer, found);
    }
}
