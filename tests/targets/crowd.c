// "leak N" has 5,000 threads, all alive at once, leak N blocks each.
#include <pthread.h>

#include "target.h"

#define THREADS 5000
#define BLOCK_BYTES 100

static pthread_barrier_t all_started;
static long blocks;

static void *member(void *argument)
{
    pthread_barrier_wait(&all_started);
    for (long i = 0; i < blocks; i++)
        keep(malloc(BLOCK_BYTES));
    return argument;
}

int main(void)
{
    static pthread_t threads[THREADS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 65536);
    pthread_barrier_init(&all_started, NULL, THREADS);

    for (;; reply("%ld", THREADS * blocks * BLOCK_BYTES)) {
        next_command(&blocks);
        for (size_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&threads[i], &small_stack, member, NULL) == 0);
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
}
