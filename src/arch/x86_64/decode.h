// Decodes x86-64 instructions into the few facts that probing and patching need.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_MAX_INSN_BYTES 15
#define X86_INT3 0xcc

/** Machine code, and the address at which it runs. */
struct x86_code {
    const uint8_t *bytes;
    size_t size;
    uint64_t addr;
};

enum x86_kind {
    X86_PLAIN,   // goes on to the next instruction, and works the same anywhere
    X86_PUSH,    // of a register, in the form that the kernel emulates
    X86_LANDING, // endbr64
    X86_JUMP,    // these three have a target
    X86_BRANCH,
    X86_CALL,
    X86_JUMP_INDIRECT,
    X86_CALL_INDIRECT,
    X86_RETURN,
    X86_HALT,    // never goes on: ud2, hlt, int3
    X86_SPECIAL, // cannot be moved: syscall, loop, xbegin and the like
};

// Sets of general registers.
#define X86_ARG(index) (1U << (index)) // rdi, rsi, rdx, rcx, r8, r9
#define X86_ARGS(count) (X86_ARG(count) - 1)
#define X86_SP (1U << 9) // after rax, r10 and r11
#define X86_CALLEE_SAVED (0x3fU << 10)
#define X86_OTHER (1U << 16) // any other register but the flags

struct x86_instruction {
    uint64_t addr;
    uint8_t bytes[X86_MAX_INSN_BYTES];
    unsigned length;
    enum x86_kind kind;
    uint64_t target;      // of a direct jump, branch or call; else 0
    uint64_t memory_addr; // of an operand relative to rip; else 0
    unsigned stack_base;  // REGISTER_SP or REGISTER_BP if an operand is relative to it; else 0
    int64_t stack_offset;
    unsigned reads,
        writes;   // sets of registers; what it reads is known only if it is pure or a push
    bool is_pure; // it changes nothing but general registers and the flags
    bool is_nop;
    bool may_fault; // it uses memory by way of a pointer
};

/** Fails if @addr is outside @code, or no whole instruction starts there. */
bool x86_decode(const struct x86_code *code, uint64_t addr, struct x86_instruction *ret);

static inline bool x86_code_holds(const struct x86_code *code, uint64_t addr, uint64_t bytes)
{
    return addr - code->addr <= code->size && bytes <= code->size - (addr - code->addr);
}
