// The part of the intake for what the kernel reports: ticks, page faults and mappings.
#pragma once

#include "record/intake.h"

void traces_take(struct intake *intake, const struct trace_event *event);

/** Finds where brk stands, which the process's next call will move. */
MUST_CHECK struct error *traces_find_heap_end(struct intake *intake);

/** Checks the mappings in the ledger against the kernel's. */
void traces_reconcile(struct intake *intake);
