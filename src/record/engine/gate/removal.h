// Takes a gate that is switched off out of a process, and out of the children that inherited it.
#pragma once

#include "record/engine/gate/region.h"

struct removal {
    const gate_entries *entries;
    const union gate_code *code;
    struct gate_region region;
    const inject_slots *slots;
    struct pause_limit *pauses;
    string_list *warnings;
};

/** Tries for five seconds. Fails if @process is still there, and keeps the jumps. */
MUST_CHECK struct error *removal_run(const struct process *process, const struct removal *removal);
