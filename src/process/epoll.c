#include "process/epoll.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

static void read_set(const struct process *process, const char *fd_name, epoll_words *words)
{
    AUTO(freep) char *path = xasprintf("fdinfo/%s", fd_name);
    AUTO(freep) char *text = NULL;
    if (error_failed(file_read_text(process->dir_fd, path, &text)))
        return;
    for (char *at = text; (at = strstr(at, "data:"));)
        VEC_PUSH(words, strtoull(at + strlen("data:"), &at, 16));
}

void epoll_read_data(const struct process *process, epoll_words *words)
{
    static const char target[] = "anon_inode:[eventpoll]";
    int fd = openat(process->dir_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char link[sizeof(target)] = "";
        if (readlinkat(fd, entry->d_name, link, sizeof(link) - 1) > 0 && strcmp(link, target) == 0)
            read_set(process, entry->d_name, words);
    }
    closedir(folder);
}
