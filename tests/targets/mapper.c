// Grows outside malloc: by mappings, by brk, and by touching pages of a pool that it already has.
#include <pthread.h>
#include <sys/mman.h>

#include "target.h"

#define PAGE 4096L
#define POOL_PAGES 65536

static char *pool;

static inline __attribute__((always_inline)) char *map(void *addr, long pages, int protection)
{
    char *start = mmap(addr, (size_t)(pages * PAGE), protection,
                       MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);
    REQUIRE(start != MAP_FAILED);
    return keep(start);
}

static inline __attribute__((always_inline)) void touch(volatile char *start, long pages)
{
    for (long i = 0; i < pages; i++)
        start[i * PAGE] = 1;
}

static NOINLINE void map_and_keep(long pages)
{
    touch(map(NULL, pages, PROT_READ | PROT_WRITE), pages);
}

// 100 pages, less 10 at each end and 5 in the middle, and 3 that another mapping replaces: 72.
static NOINLINE char *map_and_trim(void)
{
    char *start = map(NULL, 100, PROT_READ);
    REQUIRE(munmap(start, 10 * PAGE) == 0 && munmap(start + 90 * PAGE, 10 * PAGE - 1) == 0);
    REQUIRE(munmap(start + 50 * PAGE, 5 * PAGE) == 0);
    REQUIRE(munmap(start + 20 * PAGE + 1, PAGE) != 0);
    REQUIRE(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    return start;
}

static NOINLINE void map_over(char *addr)
{
    map(addr, 3, PROT_NONE);
}

static NOINLINE char *map_small(void)
{
    return map(NULL, 4, PROT_READ | PROT_WRITE);
}

static NOINLINE void remap_larger(char *start)
{
    REQUIRE(mremap(start, 4 * PAGE, 1L << 60, MREMAP_MAYMOVE) == MAP_FAILED);
    REQUIRE(mremap(start, 4 * PAGE, 400 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static NOINLINE void move_break(void)
{
    REQUIRE(sbrk(50 * PAGE) != (void *)-1 && sbrk(-20 * PAGE) != (void *)-1);
}

// Threads are handed each other's addresses all the time. Each keeps one mapping in a hundred.
static NOINLINE void *churn(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        char *start = map(NULL, 2, PROT_READ);
        REQUIRE(i % 100 == 0 || munmap(start, 2 * PAGE) == 0);
    }
    return NULL;
}

static void churn_in_threads(long rounds)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, churn, (void *)rounds) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static NOINLINE void grow_pool(long pages)
{
    touch(pool, pages);
    pool += pages * PAGE;
}

static NOINLINE void reuse_pages(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        touch(pool, 10);
        REQUIRE(madvise(pool, 10 * PAGE, MADV_DONTNEED) == 0);
    }
    pool += 10 * PAGE;
}

int main(void)
{
    pool = map(NULL, POOL_PAGES, PROT_READ | PROT_WRITE);
    madvise(pool, POOL_PAGES * PAGE, MADV_NOHUGEPAGE);
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "map")) {
            map_and_keep(number);
        } else if (IS(command, "shapes")) {
            map_over(map_and_trim() + 30 * PAGE);
            remap_larger(map_small());
            move_break();
        } else if (IS(command, "churn")) {
            churn_in_threads(number);
        } else if (IS(command, "grow")) {
            grow_pool(number);
        } else {
            reuse_pages(number);
        }
        reply("ok");
    }
}
