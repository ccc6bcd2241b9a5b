// Time, in nanoseconds.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/** Zero if the clock is gone, as a process's CPU clock is after its exit. */
static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline double clock_seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}
