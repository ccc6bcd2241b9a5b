// Lines on standard error. Whatever they quote from a target is made harmless first.
#pragma once

#include "base/error.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_LEAKS = 3,
    EXIT_TOO_COSTLY = 4,
};

/** Prints "heapsnap: " and the text. */
PRINTF(1) void message(const char *format, ...);

/** Names the command to whose --help a usage error points. */
void message_set_command(const char *name);

/** Prints and frees @error, and returns the exit status that goes with it. */
int message_failure(struct error *error);

/** Replaces the progress line, if standard error is a terminal. The next message wipes it. */
PRINTF(1) void message_progress(const char *format, ...);
void message_clear_progress(void);
