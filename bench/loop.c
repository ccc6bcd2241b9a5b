// Calls malloc and free in a loop, 14 frames deep, and reports the CPU time that a pair takes.
//
// Usage: loop NAME THREADS [IDLE_THREADS]
//
// It writes its PID to NAME.pid. Each byte from the FIFO NAME.in starts or ends a round, and an end
// adds the line "NANOSECONDS_A_PAIR PAIRS" to NAME.out. Named files work under every wrapper.
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define DEPTH 14
#define BATCH 64

static atomic_bool running;
static atomic_ullong total_pairs, total_ns;
static sem_t round_started, round_ended;

static unsigned long long thread_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static __attribute__((noinline)) void descend(int depth)
{
    if (depth > 1) {
        descend(depth - 1);
        __asm__ volatile("");
        return;
    }
    unsigned long long started_ns = thread_cpu_ns(), pairs = 0;
    for (; atomic_load_explicit(&running, memory_order_relaxed); pairs += BATCH) {
        for (size_t i = 0; i < BATCH; i++) {
            void *block = malloc(16 + 8 * (i % 16));
            __asm__ volatile("" : "+r"(block) : : "memory");
            free(block);
        }
    }
    total_ns += thread_cpu_ns() - started_ns;
    total_pairs += pairs;
}

static void *work(void *unused)
{
    for (;;) {
        if (sem_wait(&round_started) != 0)
            continue;
        descend(DEPTH);
        sem_post(&round_ended);
    }
    return unused;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static FILE *open_named(const char *name, const char *extension, const char *mode)
{
    char path[256];
    snprintf(path, sizeof(path), "%s.%s", name, extension);
    FILE *file = fopen(path, mode);
    if (!file)
        exit(1);
    setlinebuf(file);
    return file;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    long threads = strtol(argv[2], NULL, 10), idlers = argc > 3 ? strtol(argv[3], NULL, 10) : 0;

    sem_init(&round_started, 0, 0);
    sem_init(&round_ended, 0, 0);
    pthread_t thread;
    for (long i = 0; i < threads + idlers; i++)
        pthread_create(&thread, NULL, i < threads ? work : idle, NULL);
    FILE *in = open_named(argv[1], "in", "r+"), *out = open_named(argv[1], "out", "w");
    fprintf(open_named(argv[1], "pid", "w"), "%d\n", getpid());

    while (getc(in) != EOF) {
        running = !running;
        for (long i = 0; i < threads; i++)
            running ? sem_post(&round_started) : sem_wait(&round_ended);
        if (!running) {
            fprintf(out, "%.2f %llu\n", (double)total_ns / (double)total_pairs, total_pairs);
            total_ns = total_pairs = 0;
        }
    }
    return 0;
}
