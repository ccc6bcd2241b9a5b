// Has a pool of its own, whose functions have the shapes that such functions have. Each command
// answers with the bytes that it leaves in use. As C++, the pool throws when asked for too much.
#include <setjmp.h>

#include "target.h"

#define SLOT_BYTES 256
#define SLOTS 65536

#ifdef __cplusplus
#include <stdexcept>
#define SHAPED extern "C" NOINLINE
#else
#define SHAPED NOINLINE
#endif

struct pool {
    char *next;
    void **freed;
    char slots[SLOTS * SLOT_BYTES];
};

struct piece {
    char *start, *end;
};

static struct pool the_pool;
#ifndef __cplusplus
static jmp_buf on_failure;
#endif

static NOINLINE void give_up(void)
{
#ifdef __cplusplus
    throw std::length_error("too large");
#else
    longjmp(on_failure, 1);
#endif
}

SHAPED void *pool_get(struct pool *pool, size_t size)
{
    if (size > SLOT_BYTES)
        give_up();
    void **block = pool->freed;
    if (block) {
        pool->freed = (void **)*block;
        return block;
    }
    pool->next += SLOT_BYTES;
    return pool->next - SLOT_BYTES;
}

SHAPED void pool_put(struct pool *pool, void *block)
{
    *(void **)block = pool->freed;
    pool->freed = (void **)block;
}

SHAPED void *pool_get_filled(int fill, long a, long b, long c, struct pool *pool, size_t size)
{
    REQUIRE(a == 1 && b == 2 && c == 3);
    return keep(memset(pool_get(pool, size), fill, size));
}

SHAPED struct piece pool_get_piece(size_t size, double scale)
{
    char *start = (char *)pool_get(&the_pool, size);
    struct piece piece = {start, start + (size_t)((double)size * scale)};
    return piece;
}

SHAPED void *pool_get_eighth(size_t size, long a, long b, long c, long d, long e, long f, long g)
{
    REQUIRE(a + b + c + d + e == 15 && f == 6 && g == 7);
    return keep(pool_get(&the_pool, size));
}

// Keeps the compiler from making a copy of a function for its constant arguments.
#define CALL(function) ((__typeof__(&(function)))keep((void *)(function)))

SHAPED long plain(long count)
{
    for (long i = 0; i < count; i++) {
        void *passing = CALL(pool_get)(&the_pool, 30);
        keep(CALL(pool_get)(&the_pool, 100));
        CALL(pool_put)(&the_pool, passing);
    }
    return count * 100;
}

SHAPED long shaped(long count)
{
    for (long i = 0; i < count; i++) {
        REQUIRE(*(char *)CALL(pool_get_filled)('x', 1, 2, 3, &the_pool, 50) == 'x');
        struct piece piece = CALL(pool_get_piece)(20, 0.5);
        REQUIRE(piece.end - piece.start == 10);
    }
    return count * 70;
}

SHAPED long on_stack(long count)
{
    for (long i = 0; i < count; i++)
        keep(CALL(pool_get_eighth)(40, 1, 2, 3, 4, 5, 6, 7));
    return count * 40;
}

// As a server does after each request, it drops all the blocks with no call for any.
SHAPED long requests(long count)
{
    char *start = the_pool.next;
    for (long i = 0; i < count; i++) {
        the_pool.next = start;
        for (int j = 0; j < 10; j++)
            keep(CALL(pool_get)(&the_pool, 60));
    }
    return 600;
}

SHAPED bool fails(void)
{
#ifdef __cplusplus
    try {
        CALL(pool_get)(&the_pool, 1000);
    } catch (const std::length_error &) {
        return true;
    }
#else
    if (setjmp(on_failure))
        return true;
    CALL(pool_get)(&the_pool, 1000);
#endif
    return false;
}

int main(void)
{
    the_pool.next = the_pool.slots;
    for (long number;;) {
        const char *command = next_command(&number);
        reply("%ld", IS(command, "plain")      ? plain(number)
                     : IS(command, "shaped")   ? shaped(number)
                     : IS(command, "on-stack") ? on_stack(number)
                     : IS(command, "requests") ? requests(number)
                                               : (long)fails());
    }
}
