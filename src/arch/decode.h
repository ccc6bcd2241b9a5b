// Decodes this machine's instructions into the few facts that probing and patching need.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/machine.h"

/** Machine code, and the address at which it runs. */
struct machine_code {
    const uint8_t *bytes;
    size_t size;
    uint64_t addr;
};

enum instruction_kind {
    INSN_PLAIN,   // goes on to the next instruction, and works the same anywhere
    INSN_PUSH,    // of a register, in the form that the kernel emulates
    INSN_LANDING, // where an indirect jump may land
    INSN_JUMP,    // these three have a target
    INSN_BRANCH,
    INSN_CALL,
    INSN_JUMP_INDIRECT,
    INSN_CALL_INDIRECT,
    INSN_RETURN,
    INSN_HALT,    // never goes on: ud2, hlt, int3
    INSN_SPECIAL, // cannot be moved: syscall, loop, xbegin and the like
};

struct instruction {
    uint64_t addr;
    uint8_t bytes[INSN_MAX_BYTES];
    unsigned length;
    enum instruction_kind kind;
    uint64_t target;      // of a direct jump, branch or call; else 0
    uint64_t memory_addr; // of an operand relative to the program counter; else 0
    unsigned stack_base;  // REGISTER_SP or REGISTER_FP if an operand is relative to it; else 0
    int64_t stack_offset;
    unsigned reads,
        writes;   // sets of registers; what it reads is known only if it is pure or a push
    bool is_pure; // it changes nothing but general registers and the flags
    bool is_nop;
    bool may_fault; // it uses memory by way of a pointer
};

/** Fails if @addr is outside @code, or no whole instruction starts there. */
bool instruction_decode(const struct machine_code *code, uint64_t addr, struct instruction *ret);

static inline bool machine_code_holds(const struct machine_code *code, uint64_t addr,
                                      uint64_t bytes)
{
    return addr - code->addr <= code->size && bytes <= code->size - (addr - code->addr);
}
