// Follows a function's first instructions, for as long as what they have done can be undone.
#pragma once

#include "arch/decode.h"

#define X86_MAX_PUSHES 7

/** Starts as all zeros, but that `needed` has the function's arguments. */
struct x86_undo {
    unsigned needed;  // the registers whose values at the entry matter
    unsigned written; // since
    uint32_t stack_bytes;
    struct {
        unsigned set, number;
        uint32_t stack_bytes; // after the push
    } pushes[X86_MAX_PUSHES];
    size_t push_count;
};

/** Takes in the next instruction. Fails if that cannot be undone, or does not lead to the next. */
bool x86_undo_add(struct x86_undo *undo, const struct instruction *insn);

/** Writes the code that undoes them all, up to 64 bytes of it, and returns its length. */
size_t x86_undo_encode(const struct x86_undo *undo, uint8_t *out);
