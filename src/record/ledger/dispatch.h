// Takes apart each kind of event that the collector delivers, and has it booked.
#pragma once

#include "record/ledger/events.h"

/** A collector_handler whose context is a `struct events`. */
void dispatch_event(void *context, const struct event *event, size_t bytes);

/** Before any mapping is booked: finds where brk stands, which the process's next call will move.
 */
MUST_CHECK struct error *dispatch_find_heap_end(struct events *events);

/** Makes up for events that were dropped, from the kernel's own list of what is live. */
void dispatch_reconcile(struct events *events);
