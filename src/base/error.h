// Errors as values. A function that can fail returns NULL or an error that its caller owns.
// A message is one line that names the cause and, where there is one, the remedy.
#pragma once

#include <stdbool.h>

#include "base/macros.h"

enum error_code {
    ERR_OS,          // a system call failed; errnum says how
    ERR_USAGE,       // the command line is wrong
    ERR_FORMAT,      // data is not what it should be
    ERR_FAULT,       // an address is not mapped
    ERR_GONE,        // the process has exited, or has become another program
    ERR_BUSY,        // another heapsnap is at work on the process
    ERR_UNSTOPPABLE, // its threads cannot be paused
    ERR_UNSAFE,      // going on could harm the process or give a wrong answer
    ERR_UNSUPPORTED, // this machine or this process lacks something
};

struct error {
    enum error_code code;
    int errnum;
    char *message;
};

MUST_CHECK NEVER_NULL PRINTF(2) struct error *error_new(enum error_code code, const char *format,
                                                        ...);

/** An ERR_OS whose message ends with the text of @errnum. */
MUST_CHECK NEVER_NULL PRINTF(2) struct error *error_os(int errnum, const char *format, ...);

/** Puts "context: " before the message of @error and returns it. NULL stays NULL. */
MUST_CHECK PRINTF(2) struct error *error_wrap(struct error *error, const char *format, ...);

void error_free(struct error *error);
DEFINE_CLEANUP(struct error *, error_free)

/** For callers that need no reason: frees @error and tells whether there was one. */
static inline bool error_failed(struct error *error)
{
    bool failed = error != NULL;
    error_free(error);
    return failed;
}

/** Returns the error of @call, if it has one, from the enclosing function. */
#define TRY(call)                      \
    do {                               \
        struct error *tried_ = (call); \
        if (tried_)                    \
            return tried_;             \
    } while (0)
