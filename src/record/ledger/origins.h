// Chooses how finely the blocks of each origin are sampled. An origin is what the gate can tell of
// a stack at a glance; see sampling_origin().
//
// All start at the finest interval. One that frees most of its blocks is soon widened to the usual
// interval, and one that keeps them as it comes to hold enough samples. The choice depends only on
// earlier blocks, and each sample is weighted by its own interval, so nothing is biased.
#pragma once

#include <stdbool.h>

#include "base/intmap.h"
#include "bpf/sampling.h"

struct origins {
    struct intmap accounts; // by origin plus one
    struct sampling_origins shared;
    bool has_changed;         // shared.ranks, since the caller last cleared this
    uint64_t widest_interval; // at which blocks have been looked at; the caller sets it

    // The finest of those that have added to what they keep, since the caller last set this to 0.
    uint64_t wanted_interval;
};

struct origins *origins_new(void);
void origins_free(struct origins *origins);

void origins_note_allocated(struct origins *origins, uint32_t origin, double size, double weight);

/** Takes the bytes that the sample stands for. */
void origins_note_freed(struct origins *origins, uint32_t origin, double bytes);

/** About the most that @origin can have allocated without a sample. */
uint64_t origins_widest_interval(const struct origins *origins, uint32_t origin);
