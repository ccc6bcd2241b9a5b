// Tells the shape of a stack's live bytes over a recording.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum trend {
    TREND_UNKNOWN,       // the recording was too short to tell
    TREND_STEADY,        // it grew all along
    TREND_RISING,        // it began late, and was still growing at the end
    TREND_LEVELLED,      // it grew, then stopped
    TREND_STEP,          // it came all at once, and stayed
    TREND_CAME_AND_WENT, // much of what it held was freed
    TREND_FLAT,          // it kept what it began with; only in a series
    TREND_FELL,          // it never had more than it began with; only in a series
    TREND_ENDED,         // it grew in an earlier recording, and has nothing in the last
};

/** @points are at even steps after a start at zero. The last is the end. */
enum trend trend_classify(const float *points, size_t count);

const char *trend_describe(enum trend trend);

/** By how many bytes things rose over one stretch of time. */
struct trend_rise {
    double stack_bytes;
    double all_stacks_bytes;
    double resident_bytes;
    bool stack_frees; // any of what it allocates
};

/**
 * Whether the process grew with the stack. A recording sees new blocks come, but not the older ones
 * go that they replace, so by a recording alone a cache that turns over grows too.
 */
bool trend_is_net(const struct trend_rise *rise);
