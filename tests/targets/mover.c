// Moves its code onto anonymous memory at the same address, as servers do to get huge pages.
#include <sys/mman.h>

#include "target.h"

static NOINLINE void leak_here(long count)
{
    while (count-- > 0)
        keep(malloc(100));
}

int main(void)
{
    char *start = NULL, *end = NULL, line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof(line), maps) && !strstr(line, " r-xp "))
        continue;
    fclose(maps);
    start = (char *)strtoul(line, &end, 16);
    size_t bytes = strtoul(end + 1, NULL, 16) - (size_t)start;

    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memcpy(copy, start, bytes), bytes, PROT_READ | PROT_EXEC) == 0);
    REQUIRE(mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    for (long number;; reply("done")) {
        next_command(&number);
        leak_here(number);
    }
}
