#include "symbol/debugfile.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "image/binary.h"
#include "image/debugdir.h"

#define DEBUG_ROOT "/usr/lib/debug"

static bool has_crc(int fd, uint32_t expected)
{
    uLong crc = 0;
    unsigned char chunk[64 * KIB];
    for (ssize_t got, offset = 0; (got = pread(fd, chunk, sizeof(chunk), offset)) > 0;
         offset += got)
        crc = crc32(crc, chunk, (uInt)got);
    return crc == expected;
}

static int open_if_right(const struct debugfile_query *query, int root_fd, const char *path)
{
    AUTO(binary_closep) struct binary *found = binary_open(file_open_in_root(root_fd, path), path);
    if (!found->elf)
        return -1;
    bool right = *query->build_id ? strcmp(found->build_id, query->build_id) == 0
                                  : has_crc(found->fd, query->link_crc);
    if (!right && query->rejected_path && !*query->rejected_path)
        *query->rejected_path = xstrdup(path);
    return right ? TAKE_FD(found->fd) : -1;
}

// The kernel gives the paths of a process in a chroot as they are from outside.
static const char *path_in_root(int root_fd, const char *path)
{
    char root[PATH_MAX];
    ssize_t length = readlink(file_fd_path(root_fd).text, root, sizeof(root));
    bool is_inside = length > 1 && strncmp(path, root, (size_t)length) == 0 && path[length] == '/';
    return is_inside ? path + length : path;
}

int debugfile_open(const struct debugfile_query *query)
{
    int given_fd = debugdir_open(query->build_id);
    if (given_fd >= 0)
        return given_fd;

    AUTO(string_list_free) string_list paths = {0};
    const char *id = query->build_id, *name = query->link_name;
    const char *binary = path_in_root(query->root_fd, query->binary_path);
    if (strlen(id) > 2)
        string_list_add(&paths, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
    size_t by_id_count = paths.count;

    int folder_length = (int)(file_base_name(binary) - binary);
    if (name && *name == '/') {
        string_list_add(&paths, "%s", name);
    } else if (name) {
        string_list_add(&paths, "%.*s.debug/%s", folder_length, binary, name);
        string_list_add(&paths, DEBUG_ROOT "/%.*s%s", folder_length, binary, name);
        if (strcmp(name, file_base_name(binary)) != 0)
            string_list_add(&paths, "%.*s%s", folder_length, binary, name);
    }

    VEC_FOREACH (path, &paths) {
        int fd = open_if_right(query, query->root_fd, *path);
        if (fd >= 0)
            return fd;
    }
    AUTO(closep) int own_root_fd = open("/", O_PATH | O_CLOEXEC);
    return by_id_count ? open_if_right(query, own_root_fd, paths.items[0]) : -1;
}
