// Rules for getting from a frame of Go code to its caller. Go has no .eh_frame.
#pragma once

#include "symbol/cfi.h"
#include "symbol/pclntab.h"

/** The rule at @addr, which has no steps if that is not Go's code. @table may be NULL. */
struct cfi_rule gorules_compile(struct cfi_pool *pool, struct pclntab *table, uint64_t addr);
