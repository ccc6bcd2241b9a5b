// The part of the intake for what the kernel reports: ticks, page faults and mappings.
#pragma once

#include "record/ledger/events.h"

void kernel_events_take(struct events *events, const struct trace_event *event);

/** Finds where brk stands, which the process's next call will move. */
MUST_CHECK struct error *kernel_events_find_heap_end(struct events *events);

/** Checks the mappings in the ledger against the kernel's. */
void kernel_events_reconcile(struct events *events);
