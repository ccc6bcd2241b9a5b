// Finds a host for the gate's frame: a function of the process whose unwind rules the gate borrows.
//
// No unwinder knows the gate's own code, so a backtrace from inside the allocator would end there.
// The gate therefore calls the allocator from inside the host, with a frame like the host's. The
// two instructions for that go into the unused operand of a long NOP, which stays a NOP.
#pragma once

#include "arch/flow.h"
#include "arch/gate_layout.h"
#include "image/modules.h"

struct gate_host {
    uint64_t addr; // of the two instructions; 0 if there is no host, and the gate has its own
    uint64_t frame_bytes; // with the return address
    bool sets_frame_pointer;
    uint8_t saved[GATE_SAVED_REGISTERS]; // as DWARF numbers them, in the order of their pushes
};

/** The nearest to @near_addr in that module, or else one in the loader. It is none of @taken. */
struct gate_host host_find(const struct modules *modules, uint64_t near_addr,
                           const address_list *taken);

/** Writes the two instructions. They stay, for a call that is under way when the gate goes. */
MUST_CHECK struct error *host_prepare(const struct process *process, const struct gate_host *host);
