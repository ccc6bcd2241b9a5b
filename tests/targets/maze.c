// "leak N" leaks one block of 16 bytes under each of 2^N stacks.
#include "target.h"

static void descend(long path, long depth);

// The constants keep the compiler from making one function of the two.
static NOINLINE void left(long path, long depth)
{
    descend(path, depth);
    keep((void *)1);
}

static NOINLINE void right(long path, long depth)
{
    descend(path, depth);
    keep((void *)2);
}

static inline __attribute__((always_inline)) void descend(long path, long depth)
{
    if (depth)
        (path % 2 ? left : right)(path / 2, depth - 1);
    else
        keep(malloc(16));
}

int main(void)
{
    for (long depth;; reply("%ld", 1L << depth)) {
        next_command(&depth);
        for (long path = 0; path < 1L << depth; path++) {
            descend(path, depth);
            if (path % 200 == 0)
                usleep(3000);
        }
    }
}
