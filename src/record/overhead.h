// What a recording costs the process: the time added, as a share of its CPU time or of one core,
// whichever is more.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define OVERHEAD_WINDOW_SECONDS 5
#define OVERHEAD_POINTS 64

/** Running totals, from the start of the recording. */
struct overhead_point {
    uint64_t elapsed_ns, cpu_ns;
    double added_ns;
};

/** Starts as all zeros. */
struct overhead {
    struct overhead_point points[OVERHEAD_POINTS]; // a ring, at least a window long
    size_t count;
    struct overhead_point latest;
    double untrapped_ns; // added in all by calls that did not trap, which no setting can lower
};

void overhead_add(struct overhead *overhead, struct overhead_point point);

/** Over the whole recording. */
double overhead_overall(const struct overhead *overhead);

/** The traps' part over the last @window_ns, which is OVERHEAD_WINDOW_SECONDS at most. Time before
 *  the start counts as free. */
double overhead_recent(const struct overhead *overhead, uint64_t window_ns);
