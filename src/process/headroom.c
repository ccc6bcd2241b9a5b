#include "process/headroom.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "process/maps.h"

static uint64_t read_number(int dir_fd, const char *path, uint64_t otherwise)
{
    AUTO(freep) char *text = file_text_or_empty(dir_fd, path);
    return text_field(text, "", otherwise);
}

static uint64_t left_of(uint64_t limit, uint64_t used)
{
    return limit - MIN(limit, used);
}

void headroom_open_at(const char *proc_path, pid_t pid, struct headroom *ret)
{
    *ret = (struct headroom){.proc_fd = open(proc_path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    cgroups_open(proc_path, pid, "memory", &ret->cgroups);
    VEC_FOREACH (fd, &ret->cgroups.dir_fds)
        ret->dies_together |= read_number(*fd, "memory.oom.group", 0) == 1;
}

void headroom_open(pid_t pid, struct headroom *ret)
{
    headroom_open_at("/proc", pid, ret);
}

void headroom_close(struct headroom *room)
{
    cgroups_close(&room->cgroups);
    closep(&room->proc_fd);
}

struct allowance {
    uint64_t limit, free_bytes;
};

// Past memory.high a process is throttled, which is harm enough.
static struct allowance read_allowance_2(int fd, uint64_t enough)
{
    uint64_t max = read_number(fd, "memory.max", HEADROOM_UNLIMITED);
    uint64_t high = read_number(fd, "memory.high", HEADROOM_UNLIMITED), limit = MIN(max, high);
    uint64_t used = read_number(fd, "memory.current", 0);
    if (left_of(limit, used) >= enough)
        return (struct allowance){limit, enough};

    AUTO(freep) char *stat = file_text_or_empty(fd, "memory.stat");
    uint64_t clean =
        left_of(text_field(stat, "inactive_file ", 0) + text_field(stat, "active_file ", 0),
                text_field(stat, "file_dirty ", 0) + text_field(stat, "file_writeback ", 0));
    return (struct allowance){limit, left_of(limit, left_of(used, clean))};
}

// The last cgroup that can be seen also knows the limits of those above it.
static struct allowance read_allowance_1(int fd, bool is_last, uint64_t enough)
{
    uint64_t limit = read_number(fd, "memory.limit_in_bytes", HEADROOM_UNLIMITED);
    uint64_t used = read_number(fd, "memory.usage_in_bytes", 0);
    uint64_t swap_limit = read_number(fd, "memory.memsw.limit_in_bytes", HEADROOM_UNLIMITED);
    uint64_t swap_used = read_number(fd, "memory.memsw.usage_in_bytes", 0);
    if (!is_last && MIN(left_of(limit, used), left_of(swap_limit, swap_used)) >= enough)
        return (struct allowance){limit, enough};

    AUTO(freep) char *stat = file_text_or_empty(fd, "memory.stat");
    uint64_t clean = left_of(
        text_field(stat, "total_inactive_file ", 0) + text_field(stat, "total_active_file ", 0),
        text_field(stat, "total_dirty ", 0) + text_field(stat, "total_writeback ", 0));
    if (is_last)
        limit = text_field(stat, "hierarchical_memory_limit ", limit);
    return (struct allowance){limit, MIN(left_of(limit, left_of(used, clean)),
                                         left_of(swap_limit, left_of(swap_used, clean)))};
}

// If @enough is free even with all of its page cache, no more than that is reported.
static struct allowance read_allowance(const struct cgroups *cgroups, size_t index, uint64_t enough)
{
    int fd = cgroups->dir_fds.items[index];
    return cgroups->version_1 ? read_allowance_1(fd, index + 1 == cgroups->dir_fds.count, enough)
                              : read_allowance_2(fd, enough);
}

uint64_t headroom_free_bytes(const struct headroom *room)
{
    AUTO(freep) char *meminfo = file_text_or_empty(room->proc_fd, "meminfo");
    uint64_t bytes = text_field(meminfo, "MemAvailable:", HEADROOM_UNLIMITED / KIB) * KIB;
    for (size_t i = 0; i < room->cgroups.dir_fds.count; i++) {
        struct allowance allowance = read_allowance(&room->cgroups, i, bytes);
        bytes = MIN(bytes, allowance.free_bytes);
    }
    return bytes;
}

static struct headroom_limit read_machines(int dir_fd, const char *path)
{
    AUTO(freep) char *meminfo = file_text_or_empty(dir_fd, path);
    uint64_t bytes = text_field(meminfo, "MemTotal:", 1) * KIB;
    return (struct headroom_limit){
        bytes, left_of(bytes, text_field(meminfo, "MemAvailable:", 0) * KIB), true, 0};
}

struct headroom_limit headroom_of_machine(void)
{
    return read_machines(AT_FDCWD, "/proc/meminfo");
}

struct headroom_limit headroom_find_limit(const struct headroom *room)
{
    struct headroom_limit fullest = read_machines(room->proc_fd, "meminfo");
    uint64_t machine_bytes = fullest.bytes;
    for (size_t i = 0; i < room->cgroups.dir_fds.count; i++) {
        struct allowance allowance = read_allowance(&room->cgroups, i, machine_bytes);
        uint64_t limit = allowance.limit, used = left_of(limit, allowance.free_bytes);
        if (limit && limit < machine_bytes &&
            (fullest.is_of_machine ||
             (double)used / (double)limit > (double)fullest.used_bytes / (double)fullest.bytes))
            fullest = (struct headroom_limit){limit, used, false, i};
    }
    return fullest;
}

bool headroom_binds_us(const struct headroom *room, struct headroom_limit limit)
{
    AUTO(cgroups_close) struct cgroups own;
    struct stat its, ours;
    cgroups_open("/proc", getpid(), "memory", &own);
    if (limit.is_of_machine || fstat(room->cgroups.dir_fds.items[limit.cgroup], &its) != 0)
        return limit.is_of_machine;
    VEC_FOREACH (fd, &own.dir_fds) {
        if (fstat(*fd, &ours) == 0 && ours.st_dev == its.st_dev && ours.st_ino == its.st_ino)
            return true;
    }
    return false;
}

bool headroom_has_own_limit(const struct headroom *room)
{
    uint64_t machine_bytes = read_machines(room->proc_fd, "meminfo").bytes;
    for (size_t i = 0; i < room->cgroups.dir_fds.count; i++) {
        uint64_t limit = read_allowance(&room->cgroups, i, machine_bytes).limit;
        if (limit && limit < machine_bytes)
            return !headroom_binds_us(room, (struct headroom_limit){.cgroup = i});
    }
    return room->cgroups.is_hidden;
}

static uint64_t uncommitted_bytes(int proc_fd)
{
    if (read_number(proc_fd, "sys/vm/overcommit_memory", 0) != 2)
        return HEADROOM_UNLIMITED;
    AUTO(freep) char *meminfo = file_text_or_empty(proc_fd, "meminfo");
    return left_of(text_field(meminfo, "CommitLimit:", 0),
                   text_field(meminfo, "Committed_AS:", 0)) *
           KIB;
}

uint64_t headroom_uncommitted_bytes(const struct headroom *room)
{
    return uncommitted_bytes(room->proc_fd);
}

static void note_limit(struct headroom_space *space, const char *reason, uint64_t left_bytes)
{
    if (left_bytes < space->bytes) {
        space->bytes = left_bytes;
        space->reason = reason;
    }
}

// prlimit() would take CAP_SYS_RESOURCE, where this file is open to all.
struct error *headroom_find_space(const struct process *process, struct headroom_space *ret)
{
    AUTO(closep) int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO(maps_free) struct maps maps = {0};
    AUTO(freep) char *limits = NULL;
    struct process_status status;
    TRY(maps_read(process, &maps));
    TRY(process_read_status(process, process->live_tid, &status));
    TRY(file_read_text(process->dir_fd, "limits", &limits));

    *ret = (struct headroom_space){
        .bytes = HEADROOM_UNLIMITED,
        .mappings = left_of(read_number(proc_fd, "sys/vm/max_map_count", 0), maps.list.count)};
    note_limit(
        ret, "RLIMIT_AS",
        left_of(text_field(limits, "Max address space", HEADROOM_UNLIMITED), status.virtual_bytes));
    note_limit(ret, "RLIMIT_DATA",
               left_of(text_field(limits, "Max data size", HEADROOM_UNLIMITED), status.data_bytes));
    note_limit(ret, "vm.overcommit_memory=2", uncommitted_bytes(proc_fd));
    return NULL;
}

uint64_t headroom_stack_limit(const struct process *process)
{
    AUTO(freep) char *limits = file_text_or_empty(process->dir_fd, "limits");
    return text_field(limits, "Max stack size", HEADROOM_UNLIMITED);
}

static uint64_t count_tasks_of(uid_t user)
{
    uint64_t count = 0;
    AUTO(globfree) glob_t files = {0};
    glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO(freep) char *text = file_text_or_empty(AT_FDCWD, files.gl_pathv[i]);
        struct process_status status = process_parse_status(text);
        count += status.real_user == user ? (uint64_t)status.thread_count : 0;
    }
    return count;
}

// RLIMIT_NPROC counts all the tasks of a user, and does not bind root.
static bool user_has_tasks(const struct process *process, uint64_t count)
{
    AUTO(freep) char *limits = file_text_or_empty(process->dir_fd, "limits");
    AUTO(freep) char *load = file_text_or_empty(AT_FDCWD, "/proc/loadavg");
    uint64_t limit = text_field(limits, "Max processes", HEADROOM_UNLIMITED);
    uint64_t on_machine = text_field((strchr(load, '/') ?: "/") + 1, "", HEADROOM_UNLIMITED);
    struct process_status status;
    return left_of(limit, on_machine) >= count ||
           (!error_failed(process_read_status(process, process->live_tid, &status)) &&
            (!status.real_user || left_of(limit, count_tasks_of(status.real_user)) >= count));
}

bool headroom_has_tasks(const struct process *process, uint64_t count)
{
    AUTO(cgroups_close) struct cgroups cgroups;
    cgroups_open("/proc", process->live_tid, "pids", &cgroups);
    VEC_FOREACH (fd, &cgroups.dir_fds) {
        if (left_of(read_number(*fd, "pids.max", HEADROOM_UNLIMITED),
                    read_number(*fd, "pids.current", 0)) < count)
            return false;
    }
    return user_has_tasks(process, count);
}
