// with_pid PID COMMAND...
// Runs a command under a PID that has just come free.
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "target.h"

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    struct clone_args args = {.exit_signal = SIGCHLD, .set_tid = (uint64_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &args, sizeof(args));
    REQUIRE(child >= 0);
    if (child == 0)
        execv(argv[2], argv + 2);
    REQUIRE(child > 0 && wait(NULL) == child);
}
