// The gate's exact, bounded set of sampled addresses. It takes no lock. Threads may work on it at
// once, but not on one address, which the allocator gives to one thread at a time.
#pragma once

#include <stdbool.h>

#include "arch/gate_layout.h"

#pragma GCC visibility push(hidden)

/** Fails if there is no room. Entries below @floor_rank count as room. */
bool gate_table_insert(struct gate_table *table, enum gate_size size, __u64 address, __u64 rank,
                       __u64 floor_rank);

/** Tells whether @address was there, and with which rank. */
bool gate_table_remove(struct gate_table *table, enum gate_size size, __u64 address,
                       __u64 *ret_rank);

#pragma GCC visibility pop
