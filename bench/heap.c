// Fills its heap with a list of small blocks, and times how long it is kept from running.
//
// Usage: heap MIB RESERVED_MIB
//
// Each block has a string: half of them differ by a counter, and the rest are one of a thousand.
// Every hundredth block is lost. It prints "ready", and then answers each line of its input with
// the longest gap, in milliseconds, since the line before.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CHUNK_BYTES 144

struct block {
    struct block *next;
    char text[CHUNK_BYTES - 16];
};

struct block *list;
static atomic_long longest_gap_us;

static long now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void *watch(void *unused)
{
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 2});
    for (long before = now_us(), now;; before = now) {
        usleep(500);
        now = now_us();
        if (now - before > longest_gap_us)
            longest_gap_us = now - before;
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = (strtol(argv[1], NULL, 10) << 20) / CHUNK_BYTES,
         reserved = strtol(argv[2], NULL, 10) << 20;
    if (reserved && mmap(NULL, reserved, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        return 1;

    for (long i = 0; i < count; i++) {
        struct block *volatile block = calloc(1, sizeof(*block));
        if (!block)
            return 1;
        if (i % 2)
            snprintf(block->text, sizeof(block->text), "auth-token user=%ld", i);
        else
            snprintf(block->text, sizeof(block->text), "GET /api/v1/items/%ld HTTP/1.1",
                     i / 2 % 1000);
        if (i % 100) {
            block->next = list;
            list = block;
        }
    }

    pthread_t thread;
    pthread_create(&thread, NULL, watch, NULL);
    setlinebuf(stdout);
    puts("ready");
    while (getchar() != EOF)
        printf("%.1f\n", (double)atomic_exchange(&longest_gap_us, 0) / 1000);
    return 0;
}
