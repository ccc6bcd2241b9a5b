// Goes through every entry point. "run N" has each via_* function allocate 2N blocks and free half
// of them, and answers with each function's name and the size of its blocks.
#include <dlfcn.h>
#include <malloc.h>
#include <new>

#include "target.h"

static constexpr size_t SIZE = 192, HUGE_SIZE = size_t{1} << 62;
static constexpr std::align_val_t ALIGNED{64};

static struct {
    void *(*mallocx)(size_t, int);
    void *(*rallocx)(void *, size_t, int);
    size_t (*xallocx)(void *, size_t, size_t, int);
    void (*dallocx)(void *, int);
    void (*sdallocx)(void *, size_t, int);
} je;

// Values that the compiler cannot see through.
static void *volatile no_block;
static volatile size_t huge_size = HUGE_SIZE;

extern "C" NOINLINE void *scaffold(size_t size)
{
    return keep(malloc(size));
}

// Macros, so that the allocator's caller is the function that uses them.
static void *stored;
#define with_posix_memalign(alignment, size) \
    (posix_memalign(&stored, alignment, size) == 0 ? stored : nullptr)
#define with_xallocx(block) (je.xallocx(stored = (block), SIZE, 0, 0) >= SIZE ? stored : nullptr)

// A name, how to get a block, how to free `p`, and whether it needs jemalloc.
#define WAYS(X)                                                                                    \
    X(malloc, malloc(SIZE), free(p), false)                                                        \
    X(calloc, calloc(SIZE / 8, 8), free(p), false)                                                 \
    X(realloc_null, realloc(no_block, SIZE), keep(realloc(p, 0)), false)                           \
    X(realloc_grow, realloc(scaffold(24), SIZE), free(p), false)                                   \
    X(realloc_shrink, realloc(scaffold(4000), SIZE), free(p), false)                               \
    X(reallocarray, reallocarray(scaffold(24), SIZE / 4, 4), free(p), false)                       \
    X(posix_memalign, with_posix_memalign(64, SIZE), free(p), false)                               \
    X(posix_memalign_small, with_posix_memalign(8, SIZE), free(p), false)                          \
    X(aligned_alloc, aligned_alloc(64, SIZE), free(p), false)                                      \
    X(memalign_small, memalign(16, SIZE), free(p), false)                                          \
    X(valloc, valloc(SIZE), free(p), false)                                                        \
    X(new, operator new(SIZE), operator delete(p), false)                                          \
    X(new_sized, operator new(SIZE), operator delete(p, SIZE), false)                              \
    X(new_array, operator new[](SIZE), operator delete[](p), false)                                \
    X(new_array_sized, operator new[](SIZE), operator delete[](p, SIZE), false)                    \
    X(new_nothrow, operator new(SIZE, std::nothrow), operator delete(p, std::nothrow), false)      \
    X(new_array_nothrow, operator new[](SIZE, std::nothrow), operator delete[](p), false)          \
    X(new_aligned, operator new(SIZE, ALIGNED), operator delete(p, SIZE, ALIGNED), false)          \
    X(new_array_aligned, operator new[](SIZE, ALIGNED), operator delete[](p, ALIGNED), false)      \
    X(new_aligned_nothrow, operator new(SIZE, ALIGNED, std::nothrow), operator delete(p, ALIGNED), \
      false)                                                                                       \
    X(mallocx, je.mallocx(SIZE, 0), je.dallocx(p, 0), true)                                        \
    X(rallocx, je.rallocx(scaffold(24), SIZE, 0), je.sdallocx(p, SIZE, 0), true)                   \
    X(xallocx, with_xallocx(scaffold(SIZE - 1)), free(p), true)

// Each function holds its own name, so that the compiler cannot merge two of them.
#define DEFINE(name, allocate, release, needs_jemalloc)    \
    extern "C" NOINLINE const char *via_##name(long count) \
    {                                                      \
        for (long i = 0; i < 2 * count; i++) {             \
            void *p = keep(allocate);                      \
            REQUIRE(p);                                    \
            if (i % 2)                                     \
                (release);                                 \
        }                                                  \
        return "via_" #name;                               \
    }
WAYS(DEFINE)
DEFINE(pvalloc, pvalloc(SIZE), free(p), false)

static void run_all(long count)
{
    char names[2048];
    int length = 0;
    auto run = [&](const char *(*way)(long)) {
        length += snprintf(names + length, sizeof(names) - length, "%s ", way(count));
        usleep(20000);
    };
#define RUN(name, allocate, release, needs_jemalloc) \
    if (je.mallocx || !(needs_jemalloc))             \
        run(via_##name);
    WAYS(RUN)
    if (!je.mallocx) // jemalloc 5.3 has none
        run(via_pvalloc);
    reply("%zu %s", SIZE, names);
}

extern "C" NOINLINE void *survivor()
{
    return keep(malloc(SIZE));
}

extern "C" NOINLINE void failing_calls()
{
    void *block = survivor();
    REQUIRE(!keep(malloc(huge_size)) && errno == ENOMEM);
    REQUIRE(!keep(calloc(huge_size, 4)) && !keep(aligned_alloc(64, huge_size)));
    REQUIRE(!with_posix_memalign(64, huge_size) && !with_posix_memalign(huge_size / 3, SIZE));
    REQUIRE(!keep(realloc(keep(block), huge_size)));
    REQUIRE(!keep(reallocarray(keep(block), huge_size, 4)));
    REQUIRE(!keep(operator new(huge_size, std::nothrow)));
    REQUIRE(!je.mallocx || !je.rallocx(block, huge_size, 0));
    REQUIRE(!je.mallocx || je.xallocx(block, 100 * SIZE, 0, 0) < 100 * SIZE);

    // A block is still followed after a failed realloc.
    block = survivor();
    REQUIRE(!keep(realloc(keep(block), huge_size)));
    free(block);
}

static int catch_bad_allocs(long count)
{
    int caught = 0;
    for (long i = 0; i < count; i++) {
        try {
            keep(i % 2 ? operator new(huge_size) : operator new[](huge_size, ALIGNED));
        } catch (const std::bad_alloc &) {
            caught++;
        }
    }
    return caught;
}

#define LOOK_UP(name) (je.name = reinterpret_cast<decltype(je.name)>(dlsym(RTLD_DEFAULT, #name)))

int main()
{
    LOOK_UP(mallocx), LOOK_UP(rallocx), LOOK_UP(xallocx), LOOK_UP(dallocx), LOOK_UP(sdallocx);
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "run")) {
            run_all(number);
        } else if (IS(command, "fail")) {
            failing_calls();
            reply("%zu", SIZE);
        } else {
            reply("%d", catch_bad_allocs(number));
        }
    }
}
