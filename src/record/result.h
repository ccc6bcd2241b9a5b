// What a finished recording found: a heap profile, and what a profile has no place for.
#pragma once

#include "profile/trend.h"
#include "record/capture.h"
#include "record/verdicts.h"

struct result_stack {
    double margin_bytes; // of the live bytes, at 99 %
    double freed_share;  // of the bytes allocated
    double base_bytes;   // live when the recording began
    enum trend trend;
    float history[LEDGER_HISTORY]; // growth at even steps, the last at the end
    size_t history_count;
};

struct result {
    struct profile *profile;
    VEC(struct result_stack) stacks; // one for each of the profile's samples
    double margin_bytes;             // of the total
    const struct verdicts *verdicts; // borrowed; NULL unless they are known
};

/** Takes over @profile, which is of a capture made since @recorder stopped. */
void result_build(const struct recorder *recorder, struct profile *profile, struct result *ret);
/** Of the live bytes, at 99 %. */
double result_total_margin(const struct recorder *recorder);

void result_free(struct result *result);
