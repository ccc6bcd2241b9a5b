#include "arch/x86_64/island.h"

#include <string.h>

#define REACH_BYTES 128
#define RUN_UP_BYTES 64 // within which decoding that starts anywhere falls into step

// nopl 0(%rax, %rax, 1), with or without prefixes. Any value will do for its last five bytes.
uint64_t x86_island_in(const struct x86_instruction *insn)
{
    static const uint8_t nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    bool has_one = insn->is_nop && insn->length >= sizeof(nop) &&
                   memcmp(insn->bytes + insn->length - sizeof(nop), nop, sizeof(nop)) == 0;
    return has_one ? insn->addr + insn->length - X86_ISLAND_BYTES : 0;
}

// A write across two pages could be cut in two by heapsnap's death.
bool x86_island_is_free(uint64_t addr, const x86_addresses *taken)
{
    VEC_FOREACH (other, taken) {
        if (addr < *other + X86_ISLAND_BYTES && *other < addr + X86_ISLAND_BYTES)
            return false;
    }
    return addr % PAGE_BYTES <= PAGE_BYTES - X86_ISLAND_BYTES;
}

// Compilers pad with one long NOP, and some linkers with breakpoints.
static bool is_padding(const struct x86_instruction *insn)
{
    static const uint8_t traps[X86_ISLAND_BYTES] = {X86_INT3, X86_INT3, X86_INT3, X86_INT3,
                                                    X86_INT3};
    return (insn->is_nop && insn->length >= X86_ISLAND_BYTES) ||
           memcmp(insn->bytes, traps, sizeof(traps)) == 0;
}

static bool ends_flow(const struct x86_instruction *insn)
{
    return insn->kind == X86_JUMP || insn->kind == X86_JUMP_INDIRECT || insn->kind == X86_RETURN ||
           insn->kind == X86_HALT;
}

// A label may stand before padding. Tables of labels cannot be read here, so they rule it out.
static bool is_never_reached(const struct x86_function *function,
                             const struct x86_instruction *padding)
{
    uint64_t end = function->addr + function->size, bytes = MAX(padding->length, X86_ISLAND_BYTES);
    if (padding->addr < function->addr || padding->addr + bytes > end)
        return false;
    struct x86_instruction insn;
    for (uint64_t addr = function->addr; addr < end; addr += insn.length) {
        if (!x86_decode(function->code, addr, &insn) || insn.kind == X86_JUMP_INDIRECT ||
            insn.target - padding->addr < bytes)
            return false;
    }
    AUTO(vec_freep) x86_jumps from_afar = {0};
    x86_find_far_jumps(function->code, padding->addr, padding->addr + bytes, &from_afar);
    return !from_afar.count;
}

static bool lies_beside(const struct x86_function *function, const struct x86_instruction *insn)
{
    uint64_t end = insn->addr + MAX(insn->length, X86_ISLAND_BYTES);
    uint64_t function_end = function->addr + function->size;
    return end == function->addr ||
           (insn->addr == function_end && end <= ALIGN_UP(function_end, 16));
}

void x86_find_islands(const struct x86_function *function, x86_addresses *islands)
{
    uint64_t start = function->addr;
    uint64_t addr = start - MIN(start - function->code->addr, REACH_BYTES + RUN_UP_BYTES);
    bool follows_end = false;
    for (struct x86_instruction insn; addr < start + X86_PROLOGUE_BYTES + REACH_BYTES;) {
        if (!x86_decode(function->code, addr, &insn) ||
            (addr < start && addr + insn.length > start)) {
            if (addr >= start)
                return;
            islands->count = 0;
            addr = start;
            continue;
        }
        if (x86_island_in(&insn) && addr + REACH_BYTES >= start)
            VEC_PUSH(islands, x86_island_in(&insn));
        else if (follows_end && is_padding(&insn) &&
                 (lies_beside(function, &insn) || is_never_reached(function, &insn)))
            VEC_PUSH(islands, addr);
        follows_end = ends_flow(&insn);
        addr += insn.length;
    }
}
