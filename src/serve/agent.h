// The workers that touch the target: one for each recording, and one for each look at the threads.
//
// An agent sends a profile when it has attached, one for each WIRE_SNAPSHOT, and one when it lets
// go. That for threads sends just one. If it ends unasked while the target lives, it says why.
#pragma once

#include "serve/wire.h"
#include "serve/worker.h"

MUST_CHECK struct error *agent_start(struct worker *worker, const struct serve_config *config,
                                     const struct process *process, unsigned kind, int64_t run_ns);
