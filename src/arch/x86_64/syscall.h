// The registers of a thread that was stopped in a system call.
#pragma once

#include <stdbool.h>
#include <sys/user.h>

#define SYSCALL_INSN_BYTES 2

/** Some calls fail with EINTR merely because the thread was stopped. Changes @regs so that the
 *  kernel repeats such a call unless a signal handler runs, and tells whether it did. */
bool x86_syscall_hide_interruption(struct user_regs_struct *regs);

/** The registers with which plain user code could take up what @regs were doing: an interrupted
 *  call is wound back, as the kernel would do it. */
struct user_regs_struct x86_syscall_rewound(struct user_regs_struct regs);
