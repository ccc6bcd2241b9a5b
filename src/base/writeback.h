// Keeps what heapsnap writes to a file within its budget of memory. Pages that wait for the disk
// are charged to its cgroup and cannot be dropped, and those of a file in tmpfs never can be.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Call it before @bytes are written to @fd. *@waiting_bytes starts at 0. Returns 0 or an errno. */
int writeback_make_room(int fd, size_t bytes, uint64_t *waiting_bytes);

/** Whether the file @fd lies in memory. */
bool writeback_is_in_memory(int fd);
