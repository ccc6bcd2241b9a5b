// 30 threads hand blocks to each other, to be resized and freed. "paced N" and "unpaced N" have
// each make N rounds, and answer with the blocks and bytes allocated, then those still live.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "target.h"

#define THREADS 30
#define SHELVES 4096

static _Atomic(size_t *) shelves[SHELVES];
static atomic_long alloc_blocks, alloc_bytes;
static long rounds;
static bool paced;

static NOINLINE size_t *make(size_t *old, size_t size)
{
    size_t *block = keep(old ? realloc(old, size) : size % 5 ? malloc(size) : calloc(1, size));
    REQUIRE(block);
    *block = size;
    alloc_blocks++;
    alloc_bytes += (long)size;
    return block;
}

static void *work(void *argument)
{
    unsigned seed = (unsigned)(uintptr_t)argument;
    for (long round = 0; round < rounds; round++) {
        size_t *block = make(NULL, 8 + (size_t)rand_r(&seed) % 2000);
        block = atomic_exchange(&shelves[rand_r(&seed) % SHELVES], block);
        if (block && round % 3 == 0) {
            block = make(block, 8 + (size_t)rand_r(&seed) % 4000);
            block = atomic_exchange(&shelves[rand_r(&seed) % SHELVES], block);
        }
        free(block);
        if (paced && round % 10 == 0)
            usleep(3000);
    }
    return NULL;
}

int main(void)
{
    for (;;) {
        paced = IS(next_command(&rounds), "paced");
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);

        long live_blocks = 0, live_bytes = 0;
        for (size_t i = 0; i < SHELVES; i++) {
            const size_t *block = shelves[i];
            live_blocks += block != NULL;
            live_bytes += block ? (long)*block : 0;
        }
        reply("%ld %ld %ld %ld", (long)alloc_blocks, (long)alloc_bytes, live_blocks, live_bytes);
    }
}
