// Asks the kernel who owns the other end of a TCP connection on this machine.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/** Fails if that end is elsewhere, or has been closed. */
bool peer_find_user(int fd, uid_t *ret);
