// Finds where the signal handlers of a paused process will return to.
#pragma once

#include "process/pause.h"

struct sigframe {
    uint64_t pc;      // the interrupted instruction
    uint64_t sp;      // and its stack pointer
    uint64_t pc_addr; // where the frame stores it
};

typedef VEC(struct sigframe) sigframe_list;

/** Adds the signal frames on each thread's stack, and on the stacks that they lead to. Frames that
 *  were returned from long ago may be among them. Some may be missed, so this is for
 *  showing stacks, and proves nothing: search.h is for that. */
void sigframe_find_all(const struct pause *pause, sigframe_list *frames);
