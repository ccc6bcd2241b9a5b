// The general registers, numbered as DWARF numbers them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

#define RED_ZONE_BYTES 128 // below the stack pointer, which a function may use

enum {
    REGISTER_BX = 3,
    REGISTER_BP = 6,
    REGISTER_SP = 7,
    REGISTER_R12 = 12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC,
    REGISTER_COUNT,
};

#define REGISTERS_CALLEE_SAVED (1U << REGISTER_BX | 1U << REGISTER_BP | 0xfU << REGISTER_R12)

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint32_t known;   // a bit for each
    bool interrupted; // the program counter is that of the next instruction, not a return address
};

static inline void registers_set(struct registers *regs, unsigned number, uint64_t value)
{
    regs->values[number] = value;
    regs->known |= 1U << number;
}

/** Those of a stopped thread. */
static inline struct registers registers_of_thread(const struct user_regs_struct *r)
{
    return (struct registers){
        .values = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                   r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
        .known = (1U << REGISTER_COUNT) - 1,
        .interrupted = true,
    };
}

static inline bool registers_get(const struct registers *regs, uint64_t number, uint64_t *ret)
{
    if (number >= REGISTER_COUNT || !(regs->known >> number & 1))
        return false;
    *ret = regs->values[number];
    return true;
}
