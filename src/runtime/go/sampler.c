#include "runtime/go/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

// A remainder that no program would choose tells a later run that the rate was left by an earlier.
#define MARK 317
#define MARK_UNIT KIB
#define FINEST_INTERVAL (4 * KIB)
#define LOCK_ATTEMPTS 200
#define LOCK_RETRY_MS 5

struct sampler {
    int mem_fd; // holds a shared lock for as long as sampling is wanted
    uint64_t rate_addr;
    pid_t guard_pid;
    int guard_fd;
};

bool sampler_is_ours(uint64_t rate)
{
    return rate >= FINEST_INTERVAL && rate % MARK_UNIT == MARK;
}

static bool turn_off_if_last(const struct sampler *sampler)
{
    uint64_t rate, off = 0;
    flock(sampler->mem_fd, LOCK_UN);
    return flock(sampler->mem_fd, LOCK_EX | LOCK_NB) == 0 &&
           file_read_at(sampler->mem_fd, sampler->rate_addr, &rate, sizeof(rate)) &&
           sampler_is_ours(rate) &&
           file_write_at(sampler->mem_fd, sampler->rate_addr, &off, sizeof(off));
}

// It keeps nothing else open, so that probes and pipes still end with heapsnap.
static __attribute__((noreturn)) void guard(const struct sampler *sampler, int parent_fd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    int low = MIN(parent_fd, sampler->mem_fd), high = MAX(parent_fd, sampler->mem_fd);
    if (low > 0)
        syscall(SYS_close_range, 0, low - 1, 0);
    syscall(SYS_close_range, low + 1, high - 1, 0);
    syscall(SYS_close_range, high + 1, ~0U, 0);
    close(sampler->guard_fd);

    char byte;
    while (read(parent_fd, &byte, 1) < 0 && errno == EINTR)
        continue;
    turn_off_if_last(sampler);
    _exit(0);
}

static struct error *start_guard(struct sampler *sampler)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return error_os(errno, "cannot make a pipe");
    AUTO(closep) int parent_fd = fds[0];
    sampler->guard_fd = fds[1];
    sampler->guard_pid = fork();
    if (sampler->guard_pid == 0)
        guard(sampler, parent_fd);
    return sampler->guard_pid < 0 ? error_os(errno, "cannot start a process") : NULL;
}

struct error *sampler_start(const struct process *process, uint64_t rate_addr, uint64_t interval,
                            struct sampler **ret)
{
    AUTO(sampler_stopp) struct sampler *sampler = xzalloc(sizeof(*sampler));
    *sampler = (struct sampler){.rate_addr = rate_addr, .guard_fd = -1};

    // The lock needs a descriptor of its own, which must not be of a program started since.
    sampler->mem_fd = openat(process->dir_fd, "mem", O_RDWR | O_CLOEXEC);
    if (sampler->mem_fd < 0)
        return error_os(errno, "cannot open its memory");
    if (process_memory_gone(process)) {
        close(TAKE_FD(sampler->mem_fd));
        return error_new(ERR_GONE, "it has exited, or started another program");
    }
    for (int attempt = 0; flock(sampler->mem_fd, LOCK_SH | LOCK_NB) != 0; attempt++) {
        if (attempt == LOCK_ATTEMPTS)
            return error_os(errno, "cannot lock /proc/%d/mem", process->pid);
        process_exited(process, LOCK_RETRY_MS);
    }
    TRY(start_guard(sampler));

    uint64_t rate, wanted = ALIGN_DOWN(MAX(interval, FINEST_INTERVAL), MARK_UNIT) + MARK;
    TRY(process_read(process, rate_addr, &rate, sizeof(rate)));
    if (!rate)
        TRY(process_write(process, rate_addr, &wanted, sizeof(wanted)));
    *ret = TAKE(sampler);
    return NULL;
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->mem_fd >= 0)
        turn_off_if_last(sampler);
    if (sampler->guard_pid > 0) {
        kill(sampler->guard_pid, SIGKILL);
        waitpid(sampler->guard_pid, NULL, 0);
    }
    closep(&sampler->guard_fd);
    closep(&sampler->mem_fd);
    free(sampler);
}
