// Whether an unknown function would notice the gate's frame between its caller and itself.
// Both answers err towards yes.
#pragma once

#include "image/binary.h"

/** Whether the function at @addr, or one that it jumps to, may use its caller's frame, as it does
 *  for a seventh argument, a large structure or a variable list. */
bool convention_may_use_stack(struct binary *binary, uint64_t addr);

/** Whether an exception may leave a function of @binary. */
bool convention_may_throw(const struct binary *binary);
