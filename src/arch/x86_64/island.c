#include "arch/island.h"

#include <string.h>

#define REACH_BYTES 128
#define RUN_UP_BYTES 64 // within which decoding that starts anywhere falls into step

// nopl 0(%rax, %rax, 1), with or without prefixes. Any value will do for its last five bytes.
uint64_t island_in(const struct instruction *insn)
{
    static const uint8_t nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    bool has_one = insn->is_nop && insn->length >= sizeof(nop) &&
                   memcmp(insn->bytes + insn->length - sizeof(nop), nop, sizeof(nop)) == 0;
    return has_one ? insn->addr + insn->length - ISLAND_BYTES : 0;
}

// A write across two pages could be cut in two by heapsnap's death.
bool island_is_free(uint64_t addr, const address_list *taken)
{
    VEC_FOREACH (other, taken) {
        if (addr < *other + ISLAND_BYTES && *other < addr + ISLAND_BYTES)
            return false;
    }
    return addr % MIN_PAGE_BYTES <= MIN_PAGE_BYTES - ISLAND_BYTES;
}

// Compilers pad with one long NOP, and some linkers with breakpoints.
static bool is_padding(const struct instruction *insn)
{
    static const uint8_t traps[ISLAND_BYTES] = {BREAKPOINT_BYTE, BREAKPOINT_BYTE, BREAKPOINT_BYTE,
                                                BREAKPOINT_BYTE, BREAKPOINT_BYTE};
    return (insn->is_nop && insn->length >= ISLAND_BYTES) ||
           memcmp(insn->bytes, traps, sizeof(traps)) == 0;
}

static bool ends_flow(const struct instruction *insn)
{
    return insn->kind == INSN_JUMP || insn->kind == INSN_JUMP_INDIRECT ||
           insn->kind == INSN_RETURN || insn->kind == INSN_HALT;
}

// A label may stand before padding. Tables of labels cannot be read here, so they rule it out.
static bool is_never_reached(const struct code_function *function,
                             const struct instruction *padding)
{
    uint64_t end = function->addr + function->size, bytes = MAX(padding->length, ISLAND_BYTES);
    if (padding->addr < function->addr || padding->addr + bytes > end)
        return false;
    struct instruction insn;
    for (uint64_t addr = function->addr; addr < end; addr += insn.length) {
        if (!instruction_decode(function->code, addr, &insn) || insn.kind == INSN_JUMP_INDIRECT ||
            insn.target - padding->addr < bytes)
            return false;
    }
    AUTO(vec_freep) flow_jumps from_afar = {0};
    flow_find_far_jumps(function->code, padding->addr, padding->addr + bytes, &from_afar);
    return !from_afar.count;
}

static bool lies_beside(const struct code_function *function, const struct instruction *insn)
{
    uint64_t end = insn->addr + MAX(insn->length, ISLAND_BYTES);
    uint64_t function_end = function->addr + function->size;
    return end == function->addr ||
           (insn->addr == function_end && end <= ALIGN_UP(function_end, 16));
}

void island_find_all(const struct code_function *function, address_list *islands)
{
    uint64_t start = function->addr;
    uint64_t addr = start - MIN(start - function->code->addr, REACH_BYTES + RUN_UP_BYTES);
    bool follows_end = false;
    for (struct instruction insn; addr < start + FLOW_PROLOGUE_BYTES + REACH_BYTES;) {
        if (!instruction_decode(function->code, addr, &insn) ||
            (addr < start && addr + insn.length > start)) {
            if (addr >= start)
                return;
            islands->count = 0;
            addr = start;
            continue;
        }
        if (island_in(&insn) && addr + REACH_BYTES >= start)
            VEC_PUSH(islands, island_in(&insn));
        else if (follows_end && is_padding(&insn) &&
                 (lies_beside(function, &insn) || is_never_reached(function, &insn)))
            VEC_PUSH(islands, addr);
        follows_end = ends_flow(&insn);
        addr += insn.length;
    }
}
