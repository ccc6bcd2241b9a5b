// Lays out injected calls as the stub reads them from a thread's stack.
#pragma once

#include <linux/seccomp.h>

#include "process/inject.h"
#include "x86/registers.h"
#include "x86/syscall.h"

#define SCRIPT_MAX_CALLS (INJECT_MAX_CALLS + 1)
#define SCRIPT_STEP_WORDS 26

/** Starts as all zeros. */
struct script {
    uint64_t words[SCRIPT_MAX_CALLS * (SCRIPT_STEP_WORDS + 7) + SCRIPT_STEP_WORDS];
    size_t word_count;
    uint64_t addr;                 // of the words
    struct user_regs_struct first; // registers for the first call

    // The calls, as a seccomp filter will see them.
    size_t call_count;
    const char *names[SCRIPT_MAX_CALLS];
    struct seccomp_data calls[SCRIPT_MAX_CALLS];
    unsigned unknown_args[SCRIPT_MAX_CALLS];
};

/** For a thread that has @regs, and has them again after the calls. */
void script_build(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
                  size_t count, const struct user_regs_struct *regs);

/** For a new process, which starts in the stub with its stack pointer at script->addr and ends in
 *  the last call. The words end at @end_addr. No call may use another's result. */
void script_build_final(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
                        size_t count, uint64_t end_addr);
