#include "process/room.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define UNLIMITED UINT64_MAX

// The caller frees the text, which is empty if it cannot be read.
static char *read_text(int dir_fd, const char *path)
{
    char *text = NULL;
    return error_failed(file_read_text(dir_fd, path, &text)) ? xstrdup("") : text;
}

static uint64_t read_number(int dir_fd, const char *path, uint64_t otherwise)
{
    AUTO(freep) char *text = read_text(dir_fd, path);
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    return end == text ? otherwise : number;
}

// The number on the line that starts with @key.
static uint64_t field(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (text_starts_with(line, key))
            return strtoull(line + strlen(key), NULL, 10);
    }
    return 0;
}

static bool lists_memory(const char *list)
{
    AUTO(freep) char *padded = xasprintf(",%s,", list);
    return strstr(padded, ",memory,") != NULL;
}

// Adds the cgroup at @path below @mount_point, and each above it.
static void add_chain(struct room *room, const char *mount_point, const char *path, bool version_1)
{
    AUTO(freep) char *full = xasprintf("%s%s", mount_point, strcmp(path, "/") ? path : "");
    while (strlen(full) >= strlen(mount_point) && !strstr(full, "/..")) {
        int dir_fd = open(full, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (dir_fd >= 0) {
            VEC_PUSH(&room->cgroups, {dir_fd, version_1});
            room->dies_together |= read_number(dir_fd, "memory.oom.group", 0) == 1;
        }
        char *slash = strrchr(full, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
}

// A line of mountinfo is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS".
static void add_hierarchy(struct room *room, const char *path, bool version_1)
{
    AUTO(freep) char *mounts = read_text(room->proc_fd, "self/mountinfo");
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, " - ");
        if (!type || !text_starts_with(type, version_1 ? " - cgroup " : " - cgroup2 ") ||
            (version_1 && !lists_memory(strrchr(type, ' ') + 1)))
            continue;
        char *words[5];
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            words[i] = strsep(&line, " ");
        const char *root = words[4] && strcmp(words[3], "/") != 0 ? words[3] : "";
        if (words[4] && text_starts_with(path, root)) {
            add_chain(room, words[4], path + strlen(root), version_1);
            return;
        }
    }
}

void room_open_at(const char *proc_path, pid_t pid, struct room *ret)
{
    *ret = (struct room){.proc_fd = open(proc_path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    AUTO(freep) char *name = xasprintf("%d/cgroup", pid);
    AUTO(freep) char *text = read_text(ret->proc_fd, name);

    // A line is "ID:CONTROLLERS:PATH", and version 2 names no controllers.
    for (char *rest = text, *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && (!*controllers || lists_memory(controllers)))
            add_hierarchy(ret, path, *controllers);
    }
}

void room_open(pid_t pid, struct room *ret)
{
    room_open_at("/proc", pid, ret);
}

void room_close(struct room *room)
{
    VEC_FOREACH (cgroup, &room->cgroups)
        closep(&cgroup->dir_fd);
    free(room->cgroups.items);
    closep(&room->proc_fd);
}

// Past memory.high a process is throttled, which is harm enough.
static uint64_t cgroup_free_bytes(struct room_cgroup cgroup, uint64_t at_most)
{
    int fd = cgroup.dir_fd;
    bool old = cgroup.version_1;
    uint64_t limit = read_number(fd, old ? "memory.limit_in_bytes" : "memory.max", UNLIMITED);
    uint64_t high = old ? UNLIMITED : read_number(fd, "memory.high", UNLIMITED);
    limit = MIN(limit, high);
    uint64_t used = read_number(fd, old ? "memory.usage_in_bytes" : "memory.current", 0);
    if (limit > used && limit - used >= at_most)
        return at_most;

    AUTO(freep) char *stat = read_text(fd, "memory.stat");
    uint64_t cache = field(stat, old ? "total_inactive_file " : "inactive_file ") +
                     field(stat, old ? "total_active_file " : "active_file ");
    used -= MIN(used, cache);
    return MIN(limit - MIN(limit, used), at_most);
}

uint64_t room_free_bytes(const struct room *room)
{
    AUTO(freep) char *meminfo = read_text(room->proc_fd, "meminfo");
    uint64_t bytes = *meminfo ? field(meminfo, "MemAvailable:") * KIB : UNLIMITED;
    VEC_FOREACH (cgroup, &room->cgroups)
        bytes = cgroup_free_bytes(*cgroup, bytes);
    return bytes;
}

uint64_t room_uncommitted_bytes(const struct room *room)
{
    if (read_number(room->proc_fd, "sys/vm/overcommit_memory", 0) != 2)
        return UNLIMITED;
    AUTO(freep) char *meminfo = read_text(room->proc_fd, "meminfo");
    uint64_t limit = field(meminfo, "CommitLimit:"), used = field(meminfo, "Committed_AS:");
    return (limit - MIN(limit, used)) * KIB;
}

uint64_t room_own_bytes(void)
{
    AUTO(room_close) struct room room;
    room_open(getpid(), &room);
    return room_free_bytes(&room);
}
