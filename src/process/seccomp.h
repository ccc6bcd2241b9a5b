// Works out what a thread's seccomp filters would do with a system call, without making it.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

typedef VEC(struct sock_fprog) seccomp_filters;

/** Reads the filters of @tid, which is in a ptrace stop. Fails with ERR_UNSAFE if they cannot be
 *  read, which takes CAP_SYS_ADMIN and no filter on heapsnap itself. */
MUST_CHECK struct error *seccomp_read(pid_t tid, seccomp_filters *filters);
void seccomp_free(seccomp_filters *filters);

/** Whether @filter is sure to let @call through. Bit N of @unknown_args says that argument N is
 *  not known yet; a filter that looks at it is taken to forbid the call. */
bool seccomp_allows(const struct sock_fprog *filter, const struct seccomp_data *call,
                    unsigned unknown_args);
