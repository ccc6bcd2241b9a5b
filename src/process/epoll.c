#include "process/epoll.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_DESCRIPTORS 100000 // the process gets no events while a set is being listed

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
    AUTO(string_list_free) string_list sets = {0};
    size_t count = 0;
    for (const struct dirent *entry; count <= MAX_DESCRIPTORS && (entry = readdir(folder));
         count++) {
        char link[sizeof(target)] = "";
        if (readlinkat(fd, entry->d_name, link, sizeof(link) - 1) > 0 && strcmp(link, target) == 0)
            string_list_add(&sets, "%s", entry->d_name);
    }
    closedir(folder);
    for (size_t i = 0; count <= MAX_DESCRIPTORS && i < sets.count; i++)
        read_set(process, sets.items[i], words);
}
