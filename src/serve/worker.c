#include "serve/worker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define QUEUE_BYTES (200 * 1024) // doubled by the kernel, it holds about 90 messages

static void close_others(const struct worker_job *job, int own_fd)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort(); // it must not run with handles to the target
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        bool is_kept = fd <= STDERR_FILENO || fd == own_fd || fd == dirfd(folder);
        for (size_t i = 0; i < ARRAY_SIZE(job->kept_fds); i++)
            is_kept |= fd == job->kept_fds[i];
        if (!is_kept)
            close(fd);
    }
    closedir(folder);
}

struct error *worker_start(struct worker *worker, const struct worker_job *job)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0)
        return error_os(errno, "cannot make a socket");
    AUTO(closep) int own_fd = fds[0], its_fd = fds[1];
    setsockopt(own_fd, SOL_SOCKET, SO_SNDBUF, &(int){QUEUE_BYTES}, sizeof(int));
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        return error_os(errno, "cannot start %s", job->name);
    if (pid == 0) {
        prctl(PR_SET_NAME, job->name);
        close_others(job, its_fd);
        job->run(job->context, its_fd);
        _exit(0);
    }
    fcntl(own_fd, F_SETFL, O_NONBLOCK);
    *worker = (struct worker){pid, TAKE_FD(own_fd)};
    return NULL;
}

void worker_stop(const struct worker *worker)
{
    if (worker->pid)
        shutdown(worker->fd, SHUT_WR);
}

int worker_end(struct worker *worker)
{
    int status = 0;
    if (worker->pid) {
        kill(worker->pid, SIGKILL);
        close(worker->fd);
        TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
    }
    *worker = WORKER_NONE;
    return status;
}

struct error *worker_drop_privileges(void)
{
    if (geteuid() == 0 &&
        (setgroups(0, NULL) != 0 || setresgid(WORKER_USER, WORKER_USER, WORKER_USER) != 0 ||
         setresuid(WORKER_USER, WORKER_USER, WORKER_USER) != 0))
        return error_os(errno, "cannot become user %d, which takes CAP_SETUID and CAP_SETGID",
                        WORKER_USER);

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_DUMPABLE, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || chdir("/") != 0)
        return error_os(errno, "cannot give up privileges");
    return NULL;
}
