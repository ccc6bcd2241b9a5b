#include "explain/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/sock_diag.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include <string.h>

#include "analysis/strings/fold.h"
#include "base/text.h"
#include "process/maps.h"

#define BLOCK_BYTES 512

struct survey {
    const struct process *process;
    struct descriptors *found;
    struct intmap seen;    // by inode
    struct intmap mapped;  // resident bytes, by inode
    struct intmap sockets; // the inodes of its network sockets
};

static bool is_new(struct survey *survey, uint64_t inode, uint64_t device)
{
    bool added;
    intmap_insert(&survey->seen, (inode ^ device << 40) | 1ULL << 63, &added);
    return added;
}

static void add_file(struct survey *survey, int path_fd, const char *link)
{
    struct statfs system;
    struct stat info;
    if (fstatfs(path_fd, &system) != 0 || system.f_type != TMPFS_MAGIC ||
        fstat(path_fd, &info) != 0 || !is_new(survey, info.st_ino, info.st_dev))
        return;
    const int64_t *mapped = intmap_find(&survey->mapped, info.st_ino);
    int64_t bytes = MAX(info.st_blocks * BLOCK_BYTES - (mapped ? *mapped : 0), 0);
    bool is_memfd = text_starts_with(link, "/memfd:");
    AUTO(freep)
    char *path = text_copy_without(link + (is_memfd ? strlen("/memfd:") : 0), MAPS_DELETED);
    AUTO(freep) char *pattern = fold_name(path);
    AUTO(freep)
    char *name = xasprintf("%s \"%s\"", is_memfd ? "memfd" : "deleted tmpfs file", pattern);
    piles_add(&survey->found->piles, name, bytes);
    survey->found->tmpfs_bytes += bytes;
}

static void add_buffer(struct survey *survey, const char *name, int64_t bytes)
{
    if (bytes > 0)
        piles_add(&survey->found->piles, name, bytes);
    survey->found->buffer_bytes += bytes;
}

// Taking a copy of a network socket would move it into our cgroup's class of traffic.
static void add_queue(struct survey *survey, int folder_fd, const char *fd_name, const char *link)
{
    uint64_t inode = strtoull(strchr(link, '[') + 1, NULL, 10);
    bool is_pipe = text_starts_with(link, "pipe:");
    char protocol[32] = "";
    AUTO(freep) char *path = xasprintf("%s/%s", file_fd_path(folder_fd).text, fd_name);
    if (!inode || !is_new(survey, inode, is_pipe))
        return;
    if (!is_pipe && (getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0 ||
                     !text_starts_with(protocol, "UNIX"))) {
        intmap_insert(&survey->sockets, inode, NULL);
        return;
    }
    AUTO(closep)
    int fd = (int)syscall(SYS_pidfd_getfd, survey->process->pid_fd, strtol(fd_name, NULL, 10), 0);
    int unread = 0;
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    if (is_pipe && ioctl(fd, FIONREAD, &unread) == 0)
        add_buffer(survey, "pipe with unread data", unread);
    else if (getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)}) == 0)
        add_buffer(survey, "Unix socket with data that its peer has not read",
                   memory[SK_MEMINFO_WMEM_ALLOC]);
}

// A line has a number, two addresses, a state, "SENDING:RECEIVED", four more words and the inode.
static void add_network(struct survey *survey, const char *table, const char *name)
{
    AUTO(freep) char *text = file_text_or_empty(survey->process->dir_fd, table);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *words[10], *state = NULL;
        size_t count = 0;
        while (count < ARRAY_SIZE(words) &&
               (words[count] = strtok_r(count ? NULL : line, " ", &state)))
            count++;
        char *colon;
        uint64_t inode = count == ARRAY_SIZE(words) ? strtoull(words[9], NULL, 10) : 0;
        if (!inode || !intmap_find(&survey->sockets, inode) || strcmp(words[3], "0A") == 0)
            continue;
        int64_t sending = strtoll(words[4], &colon, 16);
        add_buffer(survey, name, sending + (*colon ? strtoll(colon + 1, NULL, 16) : 0));
    }
}

static void add_entry(struct survey *survey, int folder_fd, const char *fd_name)
{
    char link[PATH_MAX] = "";
    if (readlinkat(folder_fd, fd_name, link, sizeof(link) - 1) < 0)
        return;
    if (text_starts_with(link, "pipe:[") || text_starts_with(link, "socket:[")) {
        add_queue(survey, folder_fd, fd_name, link);
    } else if (text_ends_with(link, MAPS_DELETED)) {
        AUTO(closep) int fd = openat(folder_fd, fd_name, O_PATH | O_CLOEXEC);
        add_file(survey, fd, link);
    }
}

void descriptors_read(const struct process *process, struct descriptors *ret)
{
    struct survey survey = {process, ret, INTMAP_OF(char), INTMAP_OF(int64_t), INTMAP_OF(char)};
    AUTO(maps_free) struct maps maps = {0};
    error_free(maps_read_details(process, &maps));
    VEC_FOREACH (mapping, &maps.list) {
        if (mapping->shared && mapping->inode)
            *(int64_t *)intmap_insert(&survey.mapped, mapping->inode, NULL) +=
                (int64_t)mapping->rss_bytes;
    }

    int fd = openat(process->dir_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        add_entry(&survey, fd, entry->d_name);
    if (folder)
        closedir(folder);
    if (survey.sockets.count) {
        add_network(&survey, "net/tcp", "TCP socket with queued data");
        add_network(&survey, "net/tcp6", "TCP socket with queued data");
        add_network(&survey, "net/udp", "UDP socket with queued data");
        add_network(&survey, "net/udp6", "UDP socket with queued data");
    }
    intmap_clear(&survey.seen);
    intmap_clear(&survey.mapped);
    intmap_clear(&survey.sockets);
}
