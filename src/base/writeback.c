#include "base/writeback.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"

#define LEAST_STEP_BYTES MIB

// sync_file_range() would be cheaper, but does nothing on overlayfs.
int writeback_make_room(int fd, size_t bytes, uint64_t *waiting_bytes)
{
    bool has_room = alloc_has_room(bytes);
    *waiting_bytes += bytes;
    if (*waiting_bytes <= MAX(alloc_left_bytes() / 2, LEAST_STEP_BYTES))
        return 0;
    if (!has_room && writeback_is_in_memory(fd))
        return ENOMEM;
    *waiting_bytes = bytes;
    if (fdatasync(fd) != 0 && errno != EINVAL && errno != EROFS)
        return errno;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

bool writeback_is_in_memory(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) == 0 && (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC);
}
