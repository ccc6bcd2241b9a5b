// Finds the pages of anonymous memory that hold anything: those in RAM or in swap.
#pragma once

#include "base/range.h"
#include "process/process.h"

MUST_CHECK struct error *pagemap_open(const struct process *process, int *ret_fd);

/** Adds the touched parts of @range to @touched. If they cannot be told, that is all of it. */
void pagemap_find_touched(int pagemap_fd, struct range range, range_list *touched);

/** The way of kernels before 6.7, which takes a millisecond for each GiB, touched or not. */
void pagemap_read_touched(int pagemap_fd, struct range range, range_list *touched);
