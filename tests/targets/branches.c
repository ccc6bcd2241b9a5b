// "leak N" leaks N blocks, up to 32,768, each from a stack of its own.
#include "target.h"

#define DEPTH 15
#define BLOCK_BYTES 100

static void *left(long path, int depth);
static void *right(long path, int depth);

static void *(*volatile const turns[])(long, int) = {left, right};

static NOINLINE void *left(long path, int depth)
{
    return keep(depth ? turns[path & 1](path >> 1, depth - 1) : malloc(BLOCK_BYTES));
}

// It differs from left(), so that the compiler does not make one of the two.
static NOINLINE void *right(long path, int depth)
{
    return keep(depth ? turns[path & 1](path >> 1, depth - 1) : calloc(BLOCK_BYTES, 1));
}

int main(void)
{
    for (long count;;) {
        next_command(&count);
        for (long path = 0; path < count; path++)
            left(path, DEPTH);
        reply("%ld", count * BLOCK_BYTES);
    }
}
