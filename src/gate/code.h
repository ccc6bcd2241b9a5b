// Fits the gate's code to one allocator at one address. The result depends on nothing else, which
// is how a later run knows a gate that an earlier one left.
#pragma once

#include "gate/layout.h"
#include "x86/patch.h"

/** A function to be gated. */
struct gate_entry {
    const char *name;
    struct call_shape shape;
    uint64_t addr;
    struct x86_patch patch;
    uint8_t jump[X86_JUMP_BYTES]; // set by gate_code_build()
};

typedef VEC(struct gate_entry) gate_entries;

struct gate_region {
    uint64_t addr;
    enum gate_size size;
};

union gate_code {
    struct gate_header header;
    uint8_t bytes[GATE_CODE_BYTES];
};

/** If @entries has an operator new, malloc must be the first. Fails with ERR_UNSAFE. */
MUST_CHECK struct error *gate_code_build(gate_entries *entries, struct gate_region region,
                                         union gate_code *ret);
