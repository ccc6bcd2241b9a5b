// An island is five bytes among a program's instructions that can hold a jump of ours without
// changing what the program does: the unused operand of a long NOP, or padding that is never run.
#pragma once

#include "arch/flow.h"

#define ISLAND_BYTES 5

/** The island in the operand of @insn, if that is a NOP with one; or 0. */
uint64_t island_in(const struct instruction *insn);

/** Whether the island at @addr overlaps none of @taken, and lies within one page. */
bool island_is_free(uint64_t addr, const address_list *taken);

/** Adds those that a short jump from the start of @function may reach. */
void island_find_all(const struct code_function *function, address_list *islands);
