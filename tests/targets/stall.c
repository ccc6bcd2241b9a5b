// Preloaded into heapsnap, it is a disk that hangs once. The first fsync() says so on the FIFO
// "stalled", and waits for a byte on the FIFO "resume".
#include <fcntl.h>

#include "target.h"

int fsync(int fd)
{
    static bool has_stalled;
    if (!has_stalled) {
        has_stalled = true;
        char byte = '\n';
        REQUIRE(write(open("stalled", O_WRONLY), &byte, 1) == 1);
        REQUIRE(read(open("resume", O_RDONLY), &byte, 1) == 1);
    }
    return fdatasync(fd);
}
