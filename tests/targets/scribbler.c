// scribbler SEED COUNT FILE: changes COUNT of the file's bytes that are not zero, at random.
#include <fcntl.h>
#include <sys/mman.h>

#include "target.h"

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    int fd = open(argv[3], O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    unsigned char *bytes = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(bytes != MAP_FAILED);

    srandom((unsigned)strtoul(argv[1], NULL, 10));
    for (long left = strtol(argv[2], NULL, 10); left > 0;) {
        off_t offset = random() % size;
        if (lseek(fd, offset, SEEK_DATA) == offset && bytes[offset]) {
            bytes[offset] = (unsigned char)random();
            left--;
        }
    }
    return 0;
}
