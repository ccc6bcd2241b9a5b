// The memfd of a closed window's picture stays open:
// https://github.com/pop-os/cosmic-comp/issues/2073
#include <sys/mman.h>

#include <map>

#include "daemon.h"

static const size_t THUMBNAIL_BYTES = 320 * 200 * 4;

static int capture_window()
{
    int fd = memfd_create("thumbnail", MFD_CLOEXEC);

    if (fd < 0 || ftruncate(fd, THUMBNAIL_BYTES))
        abort();
    void *pixels = mmap(nullptr, THUMBNAIL_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
    if (pixels == MAP_FAILED)
        abort();
    memset(pixels, 0x80, THUMBNAIL_BYTES);
    munmap(pixels, THUMBNAIL_BYTES);
    return fd;
}

static void replace_window(unsigned window)
{
    static std::map<unsigned, int> thumbnails;

    thumbnails[window] = capture_window();
    thumbnails.erase(window - 10);
}

int main()
{
    run_daemon(replace_window, 400, 2000);
}
