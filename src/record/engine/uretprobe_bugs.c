#include "record/engine/uretprobe_bugs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/machine.h"
#include "base/file.h"

static void exit_quietly(int signal __attribute__((unused)))
{
    _exit(0);
}

// Whether the return probes' system call is answered with ENOSYS. Where it exists and is let
// through, calling it from anywhere else raises SIGILL, so a child makes the attempt.
static bool uretprobe_call_refused(bool filtered)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {ARRAY_SIZE(code), code};

    pid_t child = fork();
    if (child == 0) {
        signal(SIGILL, exit_quietly);
        prctl(PR_SET_DUMPABLE, 0); // our own filter may kill it
        if (filtered && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0))
            _exit(1);
        _exit(syscall(SYSCALL_URETPROBE) < 0 && errno == ENOSYS);
    }
    int status;
    return child < 0 || waitpid(child, &status, 0) != child || status != 0;
}

// Or may have, if its symbols cannot be read.
static bool kernel_has_call(void)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    char line[512] = "";
    bool found = false;
    while (symbols && !found && fgets(line, sizeof(line), symbols))
        found = strstr(line, "sys_uretprobe") != NULL;
    if (symbols)
        fclose(symbols);
    return found || !*line;
}

struct uretprobe_bugs uretprobe_bugs_find(void)
{
    // Shadow stacks were taught about return probes when the system call came.
    if (!uretprobe_call_refused(false))
        return (struct uretprobe_bugs){.trips_seccomp = uretprobe_call_refused(true)};

    // Under a filter of our own, as in Docker, the refusal may be the very hazard.
    return (struct uretprobe_bugs){.trips_seccomp = prctl(PR_GET_SECCOMP) != 0 && kernel_has_call(),
                                   .trips_shadow_stack = true};
}

struct error *uretprobe_bugs_check_process(const struct process *process)
{
    struct process_status status;
    TRY(process_read_status_of_all(process, &status));
    return status.seccomp_mode || status.shadow_stack
               ? uretprobe_bugs_check(uretprobe_bugs_find(), &status)
               : NULL;
}

bool uretprobe_bugs_spare_us(void)
{
    AUTO(freep) char *text = file_text_or_empty(AT_FDCWD, "/proc/self/status");
    struct process_status own = process_parse_status(text);
    return *text && ((!own.seccomp_mode && !own.shadow_stack) ||
                     !error_failed(uretprobe_bugs_check(uretprobe_bugs_find(), &own)));
}

struct error *uretprobe_bugs_check(struct uretprobe_bugs uretprobe_bugs,
                                   const struct process_status *status)
{
    if (uretprobe_bugs.trips_seccomp && status->seccomp_mode)
        return error_new(ERR_UNSAFE, "it runs under seccomp, which this kernel's return probes "
                                     "can trip (Linux 6.14 mends that)");
    if (uretprobe_bugs.trips_shadow_stack && status->shadow_stack)
        return error_new(ERR_UNSAFE, "it runs with a shadow stack, which this kernel's return "
                                     "probes break (Linux 6.11 mends that)");
    return NULL;
}
