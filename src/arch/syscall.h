// The registers of a thread that was stopped in a system call.
#pragma once

#include "arch/arch.h"

/** Some calls fail with EINTR merely because the thread was stopped. Changes @regs so that the
 *  kernel repeats such a call unless a signal handler runs, and tells whether it did. */
bool syscall_hide_interruption(struct thread_regs *regs);

/** The registers with which plain user code could take up what @regs were doing: an interrupted
 *  call is wound back, as the kernel would do it. */
struct thread_regs syscall_rewound(struct thread_regs regs);
