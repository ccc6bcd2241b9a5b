#include "process/tracer.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "base/clock.h"

#define RETRY_NS 100000 // for which a thread that the exit watch has left may be unwatched
#define QUICK_TRIES 2000
#define DOUBTS 30 // while a tracer comes or goes, the status names none, or the parent

static void rest(int tries)
{
    nanosleep(&(struct timespec){.tv_nsec = tries < QUICK_TRIES ? RETRY_NS : NS_PER_MS}, NULL);
}

struct error *tracer_seize(const struct process *process, pid_t tid, uint64_t deadline_ns,
                           bool *ret_seized)
{
    for (int doubts = 0, tries = 0;; rest(tries++)) {
        // Without TRACESYSGOOD, a thread left in a system call stop by our death would get SIGTRAP.
        *ret_seized = ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) == 0;
        int errnum = errno;
        struct process_status status;
        if (*ret_seized || process_thread_is_dead(process, tid, &status))
            return NULL;

        if (status.tracer_pid && process_is_own_tracer(status.tracer_pid)) {
            if (clock_now_ns() > deadline_ns)
                return error_new(ERR_BUSY,
                                 "another heapsnap keeps it paused, through PID %d; stop that, or "
                                 "wait for it",
                                 status.tracer_pid);
            kill(status.tracer_pid, TRACER_NUDGE);
            doubts = 0;
        } else if (++doubts == DOUBTS) {
            if (status.tracer_pid)
                return error_new(ERR_UNSTOPPABLE, "it already has a tracer, PID %d",
                                 status.tracer_pid);
            return error_wrap(error_os(errnum, "ptrace"),
                              "cannot stop it (see /proc/sys/kernel/yama/ptrace_scope)");
        }
    }
}
