// Questions about where a function's control goes.
#pragma once

#include "arch/decode.h"
#include "base/error.h"
#include "base/vec.h"

#define FLOW_PROLOGUE_BYTES 64 // all that is ever patched or probed

struct code_function {
    const struct machine_code *code; // the whole segment that it lies in
    uint64_t addr, size;
    unsigned arg_count;
};

typedef VEC(uint64_t) address_list;

struct flow_jump {
    uint64_t distance_addr, target;
};

typedef VEC(struct flow_jump) flow_jumps;

/** Adds whatever in @code looks like a jump or call of 32 bits to an address from @low up to @high.
 *  It goes by byte patterns, so it finds the jumps of a function's cold parts. */
void flow_find_far_jumps(const struct machine_code *code, uint64_t low, uint64_t high,
                         flow_jumps *jumps);

/** The lowest address after the entry to which a jump leads, from in or near @function or among
 *  @far_jumps; or its end. It is the entry itself if the function cannot be decoded. */
uint64_t flow_first_landing(const struct code_function *function, const flow_jumps *far_jumps);

/** Tells whether @addr, or the pointer stored at @addr if @indirect, is a function looked for. */
typedef bool flow_matcher(const void *context, uint64_t addr, bool indirect);

/** Whether the main path of @function, which takes no conditional branch, reaches a function that
 *  @matches before it returns. It follows calls a few levels down, and through the PLT. */
bool flow_forwards(const struct code_function *function, flow_matcher *matches,
                   const void *context);

/** Adds the `ret` instructions through which @function can return, those of the functions that it
 *  jumps to included. Fails if it may leave some other way. */
bool flow_find_exits(const struct code_function *function, address_list *exits);

/** The first instruction that the kernel can emulate under a uprobe and that every call passes,
 *  before @limit, with its arguments and its stack pointer as they were at the entry; or 0. */
uint64_t flow_find_emulated(const struct code_function *function, uint64_t limit);
