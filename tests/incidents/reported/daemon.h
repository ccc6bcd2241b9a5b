// The life of each program here: weeks of work at full speed, its PID, then the same at a true
// pace.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TICK_MS = 10,
    CACHED_PAGES = 2000
};

static inline void *must(void *result)
{
    if (!result)
        abort();
    return result;
}

static inline size_t between(size_t low, size_t high)
{
    return low + (size_t)random() % (high - low);
}

// Keeps the compiler from dropping what is only written.
static inline void consume(const void *data)
{
    __asm__ volatile("" : : "r"(data) : "memory");
}

// Healthy work: a cache of about 2 MiB that turns over.
static __attribute__((noinline)) void refresh_page(void)
{
    static char *pages[CACHED_PAGES];
    size_t slot = between(0, CACHED_PAGES), size = between(32, 2048);

    free(pages[slot]);
    pages[slot] = (char *)must(malloc(size));
    memset(pages[slot], 'p', size);
    consume(pages);
}

static inline void run_daemon(void (*event)(unsigned), unsigned past_events, unsigned period_ms)
{
    unsigned serial = 0;

    for (int i = 0; i < 10 * CACHED_PAGES; i++)
        refresh_page();
    while (serial < past_events) {
        event(serial++);
        refresh_page();
    }
    printf("%d\n", getpid());
    fflush(stdout);
    for (unsigned now_ms = 0;; now_ms += TICK_MS) {
        if (now_ms % period_ms == 0)
            event(serial++);
        for (int i = 0; i < 5; i++)
            refresh_page();
        usleep(TICK_MS * 1000);
    }
}
