// An allocator to preload, with jemalloc's kind of version and a layout that heapsnap does not
// know. It never reuses memory, and clears what is freed.
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>

#include "target.h"

#define AREA_BYTES (1L << 30)

const char future_version[] = "9.1.0-0-g0123abc";

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc reserves its names

// It keeps no pointer that could be taken for one to a block.
void *memalign(size_t alignment, size_t bytes)
{
    static char *area;
    static size_t used;
    if (!area)
        area = mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t offset = __atomic_fetch_add(&used, bytes + alignment + 16, __ATOMIC_RELAXED);
    REQUIRE(area != MAP_FAILED && offset + bytes + alignment + 16 < AREA_BYTES);
    size_t *block = (size_t *)(((uintptr_t)area + offset + alignment + 15) & -alignment);
    block[-1] = bytes;
    return block;
}

void *malloc(size_t bytes)
{
    return keep(memalign(16, bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return keep(memalign(16, count * bytes));
}

size_t malloc_usable_size(void *block)
{
    return block ? ((size_t *)block)[-1] : 0;
}

void free(void *block)
{
    if (block)
        keep(memset(block, 0, malloc_usable_size(block)));
}

void *realloc(void *old, size_t bytes)
{
    void *block = memalign(16, bytes);
    if (old)
        memcpy(block, old, bytes < malloc_usable_size(old) ? bytes : malloc_usable_size(old));
    free(old);
    return block;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
