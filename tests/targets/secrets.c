// Loses some keys and keeps others, in blocks that it marks MADV_DONTDUMP. Only such a block points
// to the one with its greeting.
#include <sys/mman.h>

#include "target.h"

#define PAGE 4096

struct key {
    char text[32];
    char *greeting;
};

static struct key *volatile kept;

static NOINLINE struct key *make_key(void)
{
    struct key *key = keep(memset(aligned_alloc(PAGE, PAGE), 0, PAGE));
    REQUIRE(madvise(key, PAGE, MADV_DONTDUMP) == 0);
    for (int i = 0; i < 24; i++)
        key->text[i] = (char)('q' + i % 3);
    return key;
}

int main(void)
{
    for (int i = 0; i < 50; i++)
        make_key();
    kept = make_key();
    kept->greeting = strdup("an ordinary greeting");
    for (long number;;)
        next_command(&number);
}
