// Has a paused process make system calls.
//
// The calls, and the thread's own registers after them, are laid out on its stack, and a constant
// stub works through them. One PTRACE_SETREGS starts it, and from then on it needs no tracer: if
// heapsnap dies, the thread finishes the calls and goes back to what it was doing. So a list that
// opens a descriptor and closes it again never leaks it.
#pragma once

#include "process/pause.h"

#define INJECT_MAX_CALLS 10
#define INJECT_STUB_BYTES 26

extern const uint8_t inject_stub[INJECT_STUB_BYTES];

struct inject_arg {
    enum {
        INJECT_VALUE,
        INJECT_RESULT, // of the earlier call with index `value`, even if that is an error
        INJECT_DATA,   // the address of a copy of `value` bytes at `data`; one a call, up to 128
                       // bytes
    } kind;
    uint64_t value;
    const void *data;
};

#define INJECT_NUMBER(number)                             \
    {                                                     \
        .kind = INJECT_VALUE, .value = (uint64_t)(number) \
    }
#define INJECT_RESULT_OF(index)                 \
    {                                           \
        .kind = INJECT_RESULT, .value = (index) \
    }
#define INJECT_COPY_OF(object)                                          \
    {                                                                   \
        .kind = INJECT_DATA, .value = sizeof(object), .data = &(object) \
    }

struct inject_call {
    const char *name;
    long number;
    struct inject_arg args[6];
    int64_t result; // filled in; a failure is a negative errno
};

/** Makes all @calls in order, whether or not they succeed. @stub_addr is INJECT_STUB_BYTES of
 *  executable memory that nothing else uses; the stub stays there.
 *  Fails with ERR_UNSAFE, having changed nothing, if seccomp or a shadow stack is in the way. */
MUST_CHECK struct error *inject_run(struct pause *pause, uint64_t stub_addr,
                                    struct inject_call *calls, size_t count);
