// Where a function starts and ends, by the index of the unwind tables. Stripping leaves that.
#pragma once

#include "base/range.h"
#include "image/binary.h"

/** The function that holds @addr, in the file's own addresses. */
bool extent_find(const struct binary *binary, uint64_t addr, struct range *ret);
