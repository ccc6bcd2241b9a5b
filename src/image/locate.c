#include "image/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "image/debugdir.h"

struct error *locator_init(struct locator *locator, const char *sysroot, const char *exe)
{
    const char *root = sysroot ? sysroot : "/";
    *locator = (struct locator){open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), exe};
    if (locator->root_fd < 0)
        return error_os(errno, "cannot open the sysroot '%s'", root);

    if (sysroot && strcmp(sysroot, "/") != 0)
        TRY(debugdir_add(sysroot, 1));
    if (!exe)
        return NULL;

    int exe_fd = file_open_regular(exe);
    if (exe_fd < 0)
        return error_os(errno, "cannot open the program '%s'", exe);
    AUTO(binary_closep) struct binary *program = binary_open(exe_fd, exe);
    if (binary_is_hollow(program))
        locator->exe = NULL;
    return debugdir_add(exe, 0);
}

void locator_free(struct locator *locator)
{
    closep(&locator->root_fd);
    locator->root_fd = -1;
}

// Takes over @fd.
static int keep_if_right(int fd, const char *build_id, bool *other_build)
{
    AUTO(binary_closep) struct binary *binary = binary_open(fd, "");
    if (!binary->elf || binary_is_hollow(binary))
        return -1;
    if (!*build_id || strcmp(build_id, binary->build_id) == 0)
        return TAKE_FD(binary->fd);
    *other_build = true;
    return -1;
}

int locator_open(const struct locator *locator, const char *path, const char *build_id,
                 bool is_program, bool *ret_other_build)
{
    *ret_other_build = false;
    if (is_program && locator->exe)
        return keep_if_right(file_open_regular(locator->exe), build_id, ret_other_build);

    int fd = keep_if_right(file_open_in_root(locator->root_fd, path), build_id, ret_other_build);
    if (fd < 0)
        fd = keep_if_right(file_open_in_root(locator->root_fd, file_base_name(path)), build_id,
                           ret_other_build);
    return fd >= 0 ? fd : debugdir_open(build_id);
}
