#include "process/maps.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

// Reads a number and the @separator after it.
static bool take_number(char **at, int base, char separator, uint64_t *ret)
{
    if (!isxdigit((unsigned char)**at))
        return false;
    *ret = strtoull(*at, at, base);
    if (**at != separator)
        return **at == '\0' && separator == ' ';
    (*at)++;
    return true;
}

static bool parse_line(char *at, struct mapping *mapping)
{
    if (!take_number(&at, 16, '-', &mapping->start) || !take_number(&at, 16, ' ', &mapping->end) ||
        strnlen(at, 5) < 5)
        return false;
    mapping->writable = at[1] == 'w';
    mapping->executable = at[2] == 'x';
    at += 5;

    uint64_t major, minor;
    if (!take_number(&at, 16, ' ', &mapping->file_offset) || !take_number(&at, 16, ':', &major) ||
        !take_number(&at, 16, ' ', &minor) || !take_number(&at, 10, ' ', &mapping->inode))
        return false;
    mapping->device = major << 32 | minor;
    mapping->path = at + strspn(at, " ");
    return mapping->start < mapping->end;
}

struct error *maps_parse(char *text, struct maps *maps)
{
    maps_free(maps);
    maps->text = text;
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        if (!*line)
            continue;
        if (!parse_line(line, &mapping))
            return error_new(ERR_FORMAT, "cannot understand the mapping '%s'", line);

        // The file is read in pieces, and a mapping that grew in between shows up again.
        while (maps->list.count && maps->list.items[maps->list.count - 1].end > mapping.start)
            maps->list.count--;
        VEC_PUSH(&maps->list, mapping);
    }
    return NULL;
}

struct error *maps_read(const struct process *process, struct maps *maps)
{
    char *text = NULL;
    if (error_failed(file_read_text(process->dir_fd, "maps", &text)) ||
        process_memory_gone(process)) {
        free(text);
        return error_new(ERR_GONE, "process %d has exited or started another program",
                         process->pid);
    }
    return maps_parse(text, maps);
}

void maps_free(struct maps *maps)
{
    free(maps->list.items);
    free(maps->text);
    *maps = (struct maps){0};
}

static int compare_address(const void *key, const void *item)
{
    uint64_t addr = *(const uint64_t *)key;
    const struct mapping *mapping = item;
    return addr < mapping->start ? -1 : addr >= mapping->end;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t addr)
{
    if (!maps->list.count)
        return NULL;
    return bsearch(&addr, maps->list.items, maps->list.count, sizeof(struct mapping),
                   compare_address);
}

int maps_open_path(const struct process *process, uint64_t start, uint64_t end)
{
    char link[64];
    snprintf(link, sizeof(link), "map_files/%" PRIx64 "-%" PRIx64, start, end);
    return openat(process->dir_fd, link, O_PATH | O_CLOEXEC);
}

int maps_open_file(const struct process *process, const struct mapping *mapping)
{
    AUTO(closep)
    int fd = file_reopen_regular(maps_open_path(process, mapping->start, mapping->end));
    if (fd >= 0)
        return TAKE_FD(fd);

    // map_files needs a privilege of its own. The path will do while it names the same file.
    struct stat info;
    fd = process_open_file(process, mapping->path);
    if (fd < 0 || fstat(fd, &info) != 0 || info.st_ino != mapping->inode)
        return -1;
    return TAKE_FD(fd);
}
