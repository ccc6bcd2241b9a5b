#include "cli/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"

static int divert(const sigset_t *set)
{
    sigprocmask(SIG_BLOCK, set, NULL);
    return signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);
}

struct error *signals_catch(struct signals *signals)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    signals->end_fd = divert(&set);

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    signals->request_fd = divert(&set);
    if (signals->end_fd < 0 || signals->request_fd < 0)
        return error_os(errno, "cannot watch for signals");
    return NULL;
}

void signals_close(struct signals *signals)
{
    closep(&signals->end_fd);
    closep(&signals->request_fd);
}

static bool drain(int fd)
{
    bool any = false;
    for (struct signalfd_siginfo info; read(fd, &info, sizeof(info)) > 0;)
        any = true;
    return any;
}

bool signals_take_request(const struct signals *signals)
{
    return drain(signals->request_fd);
}

void signals_discard(const struct signals *signals)
{
    drain(signals->end_fd);
}

bool signals_allow_download(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && !sigismember(&pending, SIGINT);
}
