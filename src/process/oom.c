#include "process/oom.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define UNKNOWN UINT64_MAX
#define DYING_NS (2 * NS_PER_S)

static uint64_t read_kills(int dir_fd, const char *path)
{
    AUTO(freep) char *text = file_text_or_empty(dir_fd, path);
    return text_field(text, "oom_kill ", UNKNOWN);
}

// A service manager removes the cgroup with the process, and then only the machine's count is left.
static void read_counts(struct oom_watch *watch)
{
    const struct cgroups *cgroups = &watch->cgroups;
    uint64_t machine_kills = read_kills(AT_FDCWD, "/proc/vmstat");
    uint64_t kills = !cgroups->dir_fds.count
                         ? UNKNOWN
                         : read_kills(cgroups->dir_fds.items[0],
                                      cgroups->version_1 ? "memory.oom_control" : "memory.events");
    watch->polled_ns = clock_now_ns();
    if (kills == UNKNOWN ? machine_kills > watch->machine_kills : kills > watch->kills)
        watch->killed_ns = watch->polled_ns;
    watch->kills = kills;
    watch->machine_kills = machine_kills;
}

void oom_watch_open(const struct process *process, struct oom_watch *ret)
{
    *ret = (struct oom_watch){.kills = UNKNOWN, .machine_kills = UNKNOWN};
    cgroups_open("/proc", process->live_tid, "memory", &ret->cgroups);
    read_counts(ret);
}

void oom_watch_close(struct oom_watch *watch)
{
    cgroups_close(&watch->cgroups);
}

void oom_watch_poll(struct oom_watch *watch)
{
    if (clock_now_ns() - watch->polled_ns >= NS_PER_S)
        read_counts(watch);
}

bool oom_watch_saw_kill(struct oom_watch *watch)
{
    read_counts(watch);
    return watch->killed_ns && watch->polled_ns - watch->killed_ns < DYING_NS;
}
