// Makes room for a jump at the start of a function, by moving its first instructions elsewhere.
//
// Where it can, the jump goes after the first instruction, and the code that it leads to undoes
// that instruction or runs it again. Another tool's uprobe on the function then still works.
#pragma once

#include "x86/flow.h"

#define X86_JUMP_BYTES 5
#define X86_MAX_DISPLACED (1 + X86_JUMP_BYTES)

struct x86_patch {
    uint64_t site;                                             // where the jump goes
    uint64_t end;                                              // of the last displaced instruction
    uint8_t original[2 * X86_MAX_INSN_BYTES + X86_JUMP_BYTES]; // from the entry up to `end`
    uint8_t pushed_bytes; // by which the function has moved the stack pointer when it jumps
    struct x86_instruction insns[X86_MAX_DISPLACED]; // from the entry up to `end`
    size_t insn_count;
    uint64_t moved_to[X86_MAX_DISPLACED]; // set by x86_patch_relocate()
};

/** Plans a patch that ends at or before @limit, where a jump lands. Fails with ERR_UNSAFE. */
MUST_CHECK struct error *x86_patch_plan(const struct x86_function *function, uint64_t limit,
                                        struct x86_patch *ret);

/** Writes into @out, which will run at @addr, code that does all that the function does.
 *  Fails with ERR_UNSAFE if that takes over @capacity bytes or something is out of reach. */
MUST_CHECK struct error *x86_patch_relocate(struct x86_patch *patch, uint64_t addr, uint8_t *out,
                                            size_t capacity);

/** Where a thread at @pc must go on instead once the jump is in place, or 0 if it can stay. */
uint64_t x86_patch_redirect(const struct x86_patch *patch, uint64_t pc);

/** Fails if @to is out of reach. */
MUST_CHECK bool x86_encode_jump(uint64_t from, uint64_t to, uint8_t out[X86_JUMP_BYTES]);
