// The general registers, numbered as DWARF numbers them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
    uint32_t known; // a bit for each
};

static inline void registers_set(struct registers *regs, unsigned number, uint64_t value)
{
    regs->values[number] = value;
    regs->known |= 1U << number;
}

static inline bool registers_get(const struct registers *regs, uint64_t number, uint64_t *ret)
{
    if (number >= REGISTER_COUNT || !(regs->known >> number & 1))
        return false;
    *ret = regs->values[number];
    return true;
}
