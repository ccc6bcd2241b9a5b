// The walk of glibc's heap, the census and the search for leaks. The input is a struct sample_heap.
#include "sample_heap.h"

const bool fuzz_keeps_offsets = true;

struct error *fuzz_parse(const uint8_t *data, size_t bytes)
{
    struct sample_heap heap = {0};
    memcpy(&heap, data, MIN(bytes, sizeof(heap)));
    AUTO(image_closep) struct image *image = sample_heap_image(&heap);
    return sample_heap_analyse(image);
}

void fuzz_make_seeds(void)
{
    struct sample_heap heap = {0};
    sample_heap_fill(&heap);
    fuzz_seed("brk", &heap, sizeof(heap));

    *sample_word(&heap, PAGE_ADDR(PAGE_LIBC)) = 2ULL << 32; // as after brk has failed
    heap.more_pages[PAGE_MAPPED] = heap.more_pages[PAGE_ARENA] = 100;
    fuzz_seed("scattered", &heap, sizeof(heap));
}
