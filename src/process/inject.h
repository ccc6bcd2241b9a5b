// Has a paused process make system calls.
//
// The calls, and the thread's own registers after them, are laid out on its stack, and a constant
// stub works through them. One PTRACE_SETREGS starts it, and from then on it needs no tracer: if
// heapsnap dies, the thread finishes the calls and goes back to what it was doing. So a list that
// opens a descriptor and closes it again never leaks it.
#pragma once

#include <sys/syscall.h>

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

#define INJECT_CALL(call, ...) ((struct inject_call){#call, SYS_##call, {__VA_ARGS__}, 0})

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

/** A copy of the process, which shares its descriptors and has every signal blocked. Its end sends
 *  no signal, and only a wait with __WCLONE sees it. */
struct inject_child {
    pid_t pid;       // 0 if there is none
    pid_t maker_tid; // the thread that made it
};

/** Has the process clone itself. The child has the caller as its tracer, and has not yet run. Once
 *  it does it makes @calls, of which the last must be exit. @reap is a call that the process must
 *  be allowed to make later. Fails as inject_run() does, and may have made a child even so. */
MUST_CHECK struct error *inject_clone(struct pause *pause, uint64_t stub_addr,
                                      const struct inject_call *calls, size_t count,
                                      const struct inject_call *reap, struct inject_child *ret);

/** Lets the traced @tid of @process make its next system call, and stops it again. */
MUST_CHECK struct error *inject_step(const struct process *process, pid_t tid, int64_t *ret_result);
