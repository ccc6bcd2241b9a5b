// Finds room in a process's code for the scripts that make injected calls.
#pragma once

#include "image/modules.h"
#include "process/inject.h"

/** Adds the slots to @slots. Fails with ERR_UNSAFE if there is none. */
MUST_CHECK struct error *stub_find_room(const struct modules *modules, inject_slots *slots);
