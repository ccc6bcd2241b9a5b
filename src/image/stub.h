// Finds a place in a process's code for the stub that runs injected calls.
#pragma once

#include "image/modules.h"

/** Fails with ERR_UNSAFE if there is none. */
MUST_CHECK struct error *stub_find_room(const struct modules *modules, uint64_t *ret_addr);
