// Where the local variables and parameters are at one place in the code.
#pragma once

#include "symbol/lines.h"

#define LOCAL_CFA UINT32_MAX // the caller's stack pointer

struct local {
    Dwarf_Die die;
    const char *function; // may be NULL
    uint32_t base;        // a register, or LOCAL_CFA
    uint64_t offset;      // from that
    bool is_value;        // the sum is the variable's value, and not its address
    bool is_parameter;
};

typedef VEC(struct local) local_list;

/** Adds those that are whole in one register, or in memory. */
void locals_find(struct lines *lines, uint64_t addr, local_list *locals);
