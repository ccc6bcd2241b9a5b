// Searches the memory of a paused process for the address of a piece of code. A signal frame holds
// the address at which its handler interrupted a thread, and so does whatever a handler copied from
// it. With coroutines, either can lie anywhere.
#pragma once

#include "base/range.h"
#include "process/pause.h"

/** Tells whether a word in the writable parts of @where points into one of @code, which is in
 *  order. Fails with ERR_UNSAFE if it could not look at all of them before the pause must end. */
MUST_CHECK struct error *search_for_code(const struct pause *pause, struct range where,
                                         const range_list *code, bool *ret_found);
