// Chooses the sampling interval for `--sample auto`: the finest that the process can afford.
// Time that is not spent builds up as credit, so a quiet daemon's bursts are recorded exactly too.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/sampling.h"

#define PACER_SIZE_CLASSES 48
#define PACER_PASS_NS 150 // that the gate takes to look at a block and pass it

/** Running totals, from the start of the recording. */
struct pacer_reading {
    uint64_t elapsed_ns;
    uint64_t target_cpu_ns;
    uint64_t samples, passed_blocks;
    double sampling_ns;       // that the samples and their frees have cost the process
    uint64_t own_cpu_ns;      // that heapsnap has spent on them
    uint64_t ring_bytes;      // that they have taken
    uint64_t unread_bytes;    // that wait in the ring besides; not a total
    unsigned crowd;           // how many busy processes heapsnap records now; 0 counts as 1
    uint64_t first_interval;  // until its first sample
    uint64_t wanted_interval; // since the last reading; see struct origins
};

struct pacer {
    uint64_t ring_capacity;
    bool seeks_rare_callers; // the caller may set it after pacer_init()
    bool is_of_interpreter;  // and this
    bool looks_finely;
    uint64_t wanted_interval, wanted_until_ns; // by what may be a small leak
    struct pacer_reading last;
    double credit;                           // samples
    double cores;                            // that the process has used lately
    uint64_t cores_elapsed_ns, cores_cpu_ns; // when that was measured
    // What the process has allocated lately, by powers of two. All three fade together.
    double blocks[PACER_SIZE_CLASSES], bytes[PACER_SIZE_CLASSES], seconds;
    double sample_ns, own_ns, event_bytes; // for one sample, lately
    double costed_samples;                 // the weight that those have against the next
};

/** Also sets the interval and the budget of @plan. */
void pacer_init(struct pacer *pacer, uint64_t ring_capacity, struct sampling_plan *plan);

void pacer_observe(struct pacer *pacer, uint64_t size, double weight);

/** Sets the interval and the budget of @plan for what comes next. */
void pacer_update(struct pacer *pacer, const struct pacer_reading *now, struct sampling_plan *plan);

/** Raises the haste of @plan until, past its budget, the interval is wide within @samples. */
void pacer_hasten(struct sampling_plan *plan, double samples);

/** Before the first sample: each will take @bytes more of the ring than a heap sample's usual. */
void pacer_expect_larger(struct pacer *pacer, uint64_t bytes, struct sampling_plan *plan);

/** Before the first sample: @plan is to have a fine interval. */
void pacer_look_finely(struct pacer *pacer, struct sampling_plan *plan);
