// A forked process with one job, and a socket to it. It ends when that socket does.
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define WORKER_USER 65534 // nobody

struct worker {
    pid_t pid; // 0 if there is none
    int fd;    // does not block; -1 if there is none
};

#define WORKER_NONE ((struct worker){0, -1})

struct worker_job {
    const char *name; // for ps, up to 15 bytes
    void (*run)(void *context, int fd);
    void *context;
    int kept_fds[4]; // it inherits these and the standard three, and no others
};

MUST_CHECK struct error *worker_start(struct worker *worker, const struct worker_job *job);

/** Tells it that no more is coming. It may still send. */
void worker_stop(const struct worker *worker);

/** Closes its socket, kills it unless it has ended, and waits. Returns a status as waitpid() does.
 */
int worker_end(struct worker *worker);

/** For a worker: gives up root and every capability for good, and dies with its parent. */
MUST_CHECK struct error *worker_drop_privileges(void);
