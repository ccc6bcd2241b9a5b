// What a finished recording found: a heap profile, and what a profile has no place for.
#pragma once

#include "profile/trend.h"
#include "record/capture.h"
#include "record/verdicts.h"

struct result_stack {
    const struct profile_sample *sample;
    const struct verdicts_stack *verdict; // NULL unless it is known
    double margin_bytes;                  // of the live bytes, at 99 %
    double freed_share;                   // of the bytes allocated
    double base_bytes;                    // live when the recording began
    enum trend trend;
    float history[LEDGER_HISTORY]; // growth at even steps, the last at the end
    size_t history_count;
};

struct result {
    struct profile *profile;
    VEC(struct result_stack) stacks; // by the number that the ledger has for each
    double margin_bytes;             // of the total
    const struct verdicts *verdicts; // borrowed; NULL unless they are known
};

/** Takes over @profile, which is of a capture made since @session stopped. */
void result_build(const struct session *session, struct profile *profile, struct result *ret);

/** Sets its trend, from its history. */
void result_classify(struct result_stack *stack, double live_bytes);

/** @verdicts are borrowed, and are of the same session. */
void result_add_verdicts(struct result *result, const struct verdicts *verdicts);

/** Of the live bytes, at 99 %. */
double result_total_margin(const struct session *session);

void result_free(struct result *result);
