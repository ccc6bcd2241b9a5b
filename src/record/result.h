// What a finished recording found: a heap profile, and what a profile has no place for.
#pragma once

#include "profile/profile.h"
#include "record/recorder.h"
#include "record/trend.h"

enum heap_value {
    HEAP_ALLOC_BLOCKS,
    HEAP_ALLOC_BYTES,
    HEAP_LIVE_BLOCKS,
    HEAP_LIVE_BYTES
};

struct result_stack {
    double margin_bytes; // of the live bytes, at 99 %
    double freed_share;  // of the bytes allocated
    enum trend trend;
    float history[LEDGER_HISTORY]; // live bytes at even steps, the last at the end
    size_t history_count;
};

struct result {
    struct profile *profile;
    VEC(struct result_stack) stacks; // one for each of the profile's samples
    double margin_bytes;             // of the total
};

/** Is asked before each binary is named. */
typedef bool result_may_download(void);

/** Names the stacks of a stopped @recorder. The profile's comments are those of notes_collect(). */
void result_build(const struct recorder *recorder, result_may_download *may_download,
                  struct result *ret);
void result_free(struct result *result);
