#include "record/ledger/estimate.h"

#include <math.h>

#define Z_99 2.576

double estimate_weight(double size, uint64_t interval)
{
    return interval && size > 0 ? -1 / expm1(-size / (double)interval) : 1;
}

// The upper side of the score interval for a Poisson count. Unlike a multiple of the standard
// deviation, it holds for a handful of samples, and allows for blocks that a coarse spell missed
// altogether.
double estimate_margin(double bytes, double blocks, double variance, uint64_t widest_interval)
{
    if (bytes <= 0 || blocks <= 0)
        return 0;
    double size = bytes / blocks;
    double unseen = fmax(variance / bytes, size * (estimate_weight(size, widest_interval) - 1));
    double skew = Z_99 * unseen / 2;
    return Z_99 * (skew + sqrt(variance + skew * skew));
}
