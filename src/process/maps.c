#include "process/maps.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/gate_layout.h"
#include "base/file.h"
#include "base/text.h"

#define ESCAPED_NEWLINE "\\012"

static const struct {
    const char *code;
    enum mapping_flag flag;
} flag_codes[] = {
    {" dd", MAPPING_DONT_DUMP}, {" dc", MAPPING_DONT_FORK}, {" wf", MAPPING_WIPE_ON_FORK},
    {" io", MAPPING_DEVICE},    {" pf", MAPPING_DEVICE},    {" ht", MAPPING_HUGETLB},
    {" um", MAPPING_USERFAULT}, {" uw", MAPPING_USERFAULT}, {" ui", MAPPING_USERFAULT},
};

// Huge pages are left out of Rss. Known is ours.
static const struct {
    const char *key;
    size_t offset;
} size_keys[] = {
    {"Rss:", offsetof(struct mapping, rss_bytes)},
    {"Anonymous:", offsetof(struct mapping, anonymous_bytes)},
    {"Swap:", offsetof(struct mapping, swap_bytes)},
    {"Known:", offsetof(struct mapping, known_bytes)},
    {"AnonHugePages:", offsetof(struct mapping, huge_bytes)},
    {"Shared_Hugetlb:", offsetof(struct mapping, rss_bytes)},
    {"Private_Hugetlb:", offsetof(struct mapping, rss_bytes)},
};
#define PRINTED_SIZE_KEYS 4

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
    mapping->readable = at[0] == 'r';
    mapping->shared = at[3] == 's';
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

static void parse_detail(const char *line, struct mapping *mapping)
{
    for (size_t i = 0; i < ARRAY_SIZE(size_keys); i++) {
        if (*line == *size_keys[i].key && text_starts_with(line, size_keys[i].key))
            *(uint64_t *)((char *)mapping + size_keys[i].offset) +=
                strtoull(line + strlen(size_keys[i].key), NULL, 10) * KIB;
    }
    for (size_t i = 0; text_starts_with(line, "VmFlags:") && i < ARRAY_SIZE(flag_codes); i++)
        mapping->flags |= strstr(line, flag_codes[i].code) ? flag_codes[i].flag : 0;
}

static bool is_gates_shared_part(const struct mapping *code, const struct mapping *data,
                                 const struct mapping *mapping)
{
    return data->start == code->end && data->end == mapping->start &&
           data->end - data->start == GATE_FINE_OFFSET && maps_is_anonymous(data) &&
           text_starts_with(code->path, MAPS_GATE_PATH) &&
           text_starts_with(mapping->path, "/dev/zero");
}

// Or it would pass for shared memory of the program's.
static void join_gate_data(struct maps *maps)
{
    struct mapping *list = maps->list.items;
    size_t kept = 0;
    for (size_t i = 0; i < maps->list.count; i++) {
        if (kept < 2 || !is_gates_shared_part(&list[kept - 2], &list[kept - 1], &list[i])) {
            list[kept++] = list[i];
            continue;
        }
        list[kept - 1].end = list[i].end;
        list[kept - 1].rss_bytes += list[i].rss_bytes;
        list[kept - 1].flags |= MAPPING_GATE_DATA;
    }
    maps->list.count = kept;
}

struct error *maps_parse(char *text, struct maps *maps)
{
    maps_free(maps);
    maps->text = text;
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping = {0};
        if (!*line)
            continue;
        if (isupper((unsigned char)*line) && maps->list.count) {
            parse_detail(line, &maps->list.items[maps->list.count - 1]);
            continue;
        }
        if (!parse_line(line, &mapping))
            return error_new(ERR_FORMAT, "cannot understand the mapping '%s'", line);

        // The file is read in pieces, and a mapping that grew in between shows up again.
        while (maps->list.count && maps->list.items[maps->list.count - 1].end > mapping.start)
            maps->list.count--;
        VEC_PUSH(&maps->list, mapping);
    }
    join_gate_data(maps);
    return NULL;
}

static struct error *read_file(const struct process *process, const char *name, struct maps *maps)
{
    char *text = NULL;
    if (error_failed(file_read_text(process->dir_fd, name, &text)) ||
        process_memory_gone(process)) {
        free(text);
        return error_new(ERR_GONE, "process %d has exited or started another program",
                         process->pid);
    }
    return maps_parse(text, maps);
}

struct error *maps_read(const struct process *process, struct maps *maps)
{
    return read_file(process, "maps", maps);
}

struct error *maps_read_details(const struct process *process, struct maps *maps)
{
    return read_file(process, "smaps", maps);
}

void maps_print(FILE *out, const struct mapping *mapping)
{
    fprintf(
        out, "%" PRIx64 "-%" PRIx64 " %c%c%c%c %" PRIx64 " %" PRIx64 ":%" PRIx64 " %" PRIu64 " ",
        mapping->start, mapping->end, mapping->readable ? 'r' : '-', mapping->writable ? 'w' : '-',
        mapping->executable ? 'x' : '-', mapping->shared ? 's' : 'p', mapping->file_offset,
        mapping->device >> 32, mapping->device & UINT32_MAX, mapping->inode);
    for (const char *at = mapping->path; *at; at++)
        *at == '\n' ? fputs(ESCAPED_NEWLINE, out) : putc(*at, out);

    for (size_t i = 0; i < PRINTED_SIZE_KEYS; i++) {
        uint64_t bytes = *(const uint64_t *)((const char *)mapping + size_keys[i].offset);
        if (bytes >= KIB)
            fprintf(out, "\n%s %llu kB", size_keys[i].key, bytes / KIB);
    }
    fputs(mapping->flags ? "\nVmFlags:" : "", out);
    for (size_t i = 0; i < ARRAY_SIZE(flag_codes); i++)
        fputs(mapping->flags & flag_codes[i].flag ? flag_codes[i].code : "", out);
    putc('\n', out);
}

char *maps_file_path(const struct mapping *mapping)
{
    char *path = text_copy_without(mapping->path, MAPS_DELETED), *out = path;
    for (const char *in = path; *in;) {
        bool escaped = text_starts_with(in, ESCAPED_NEWLINE);
        *out++ = (char)(escaped ? '\n' : *in);
        in += escaped ? strlen(ESCAPED_NEWLINE) : 1;
    }
    *out = '\0';
    return path;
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

bool maps_cover(const struct maps *maps, uint64_t start, uint64_t end)
{
    const struct mapping *mapping = maps_find(maps, start);
    while (mapping && mapping->end < end)
        mapping = maps_find(maps, mapping->end);
    return mapping && start < end;
}

int maps_open_file(const struct process *process, const struct mapping *mapping)
{
    AUTO(closep)
    int fd = file_reopen_regular(maps_open_path(process, mapping->start, mapping->end));
    if (fd >= 0)
        return TAKE_FD(fd);

    // map_files needs a privilege of its own. The path will do while it names the same file.
    struct stat info;
    AUTO(freep) char *path = maps_file_path(mapping);
    fd = process_open_file(process, path);
    if (fd >= 0 && fstat(fd, &info) == 0 && info.st_ino == mapping->inode)
        return TAKE_FD(fd);

    // The program itself may have been deleted, or lie below a folder that we may not enter.
    char program[PATH_MAX] = "";
    if (readlinkat(process->dir_fd, "exe", program, sizeof(program) - 1) < 0 ||
        strcmp(program, mapping->path) != 0 || fstatat(process->dir_fd, "exe", &info, 0) != 0 ||
        info.st_ino != mapping->inode)
        return -1;
    return file_reopen_regular(openat(process->dir_fd, "exe", O_PATH | O_CLOEXEC));
}
