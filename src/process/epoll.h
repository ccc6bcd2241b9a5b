// What a process has left with the kernel for its epoll events. That is often a pointer, and may be
// the only one to a connection's state.
#pragma once

#include "base/vec.h"
#include "process/process.h"

typedef VEC(uint64_t) epoll_words;

/** Adds the data of every descriptor that it waits for. What cannot be read is left out. */
void epoll_read_data(const struct process *process, epoll_words *words);
