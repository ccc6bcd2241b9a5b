// An island is five bytes among a program's instructions that can hold a jump of ours without
// changing what the program does: the unused operand of a long NOP, or padding that is never run.
#pragma once

#include "arch/x86_64/flow.h"

#define X86_ISLAND_BYTES 5

/** The island in the operand of @insn, if that is a NOP with one; or 0. */
uint64_t x86_island_in(const struct x86_instruction *insn);

/** Whether the island at @addr overlaps none of @taken, and lies within one page. */
bool x86_island_is_free(uint64_t addr, const x86_addresses *taken);

/** Adds those that a short jump from the start of @function may reach. */
void x86_find_islands(const struct x86_function *function, x86_addresses *islands);
