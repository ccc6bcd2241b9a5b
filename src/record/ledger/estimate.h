// From samples to estimates.
#pragma once

#include <stdint.h>

/** How many blocks of @size one sample drawn at @interval stands for. */
double estimate_weight(double size, uint64_t interval);

/** Half the width of a 99 % confidence interval around @bytes in @blocks, whose samples give
 *  @variance, when sampling was at times as coarse as @widest_interval. 0 if it was exact. */
double estimate_margin(double bytes, double blocks, double variance, uint64_t widest_interval);
