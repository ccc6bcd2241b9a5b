#include "arch/syscall.h"

#include <errno.h>
#include <sys/syscall.h>

#include "arch/x86_64/thread.h"

#define SYSCALL_INSN_BYTES 2

// Results that only a tracer ever sees.
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

// Calls for which EINTR means that nothing was done. close(), for one, must never be repeated.
static bool is_repeatable(long long number)
{
    switch (number) {
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_epoll_wait:
    case SYS_io_getevents:
    case SYS_io_pgetevents:
    case SYS_io_uring_enter:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmmsg:
    case SYS_recvmsg:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_sendfile:
    case SYS_sendmmsg:
    case SYS_sendmsg:
    case SYS_sendto:
    case SYS_splice:
    case SYS_write:
    case SYS_writev:
        return true;
    default:
        return false;
    }
}

bool syscall_hide_interruption(struct thread_regs *regs)
{
    if ((long long)regs->words[WORD_RAX] != -EINTR ||
        !is_repeatable((long long)regs->words[WORD_ORIG_RAX]))
        return false;
    regs->words[WORD_RAX] = (unsigned long long)-ERESTARTNOHAND;
    return true;
}

struct thread_regs syscall_rewound(struct thread_regs regs)
{
    if ((long long)regs.words[WORD_ORIG_RAX] < 0)
        return regs;

    switch ((long long)regs.words[WORD_RAX]) {
    case -ERESTARTSYS:
    case -ERESTARTNOINTR:
    case -ERESTARTNOHAND:
        regs.words[WORD_RAX] = regs.words[WORD_ORIG_RAX];
        regs.words[WORD_RIP] -= SYSCALL_INSN_BYTES;
        break;
    case -ERESTART_RESTARTBLOCK:
        regs.words[WORD_RAX] = SYS_restart_syscall;
        regs.words[WORD_RIP] -= SYSCALL_INSN_BYTES;
        break;
    default:
        break;
    }
    return regs;
}
