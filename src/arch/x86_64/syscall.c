#include "arch/x86_64/syscall.h"

#include <errno.h>
#include <sys/syscall.h>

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

bool x86_syscall_hide_interruption(struct user_regs_struct *regs)
{
    if ((long long)regs->rax != -EINTR || !is_repeatable((long long)regs->orig_rax))
        return false;
    regs->rax = (unsigned long long)-ERESTARTNOHAND;
    return true;
}

struct user_regs_struct x86_syscall_rewound(struct user_regs_struct regs)
{
    if ((long long)regs.orig_rax < 0)
        return regs;

    switch ((long long)regs.rax) {
    case -ERESTARTSYS:
    case -ERESTARTNOINTR:
    case -ERESTARTNOHAND:
        regs.rax = regs.orig_rax;
        regs.rip -= SYSCALL_INSN_BYTES;
        break;
    case -ERESTART_RESTARTBLOCK:
        regs.rax = SYS_restart_syscall;
        regs.rip -= SYSCALL_INSN_BYTES;
        break;
    default:
        break;
    }
    return regs;
}
