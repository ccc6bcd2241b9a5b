// A daemon that tells one story on each command, for the parts of `why` that need more than growth.
#include <sys/mman.h>

#include "target.h"

#define MIB (1L << 20)

// Nothing in its name says that it is a wrapper.
static NOINLINE void *obtain(size_t bytes)
{
    return memset(keep(malloc(bytes)), 1, bytes);
}

static NOINLINE void add_user(void)
{
    keep(obtain(100));
}

static NOINLINE void add_group(void)
{
    keep(obtain(1000));
}

static NOINLINE void add_report(void)
{
    keep(obtain(10000));
}

// Its size is its own choice, so it is no wrapper.
static NOINLINE void *new_node(void)
{
    return keep(malloc(48));
}

static NOINLINE void label(int count)
{
    char *text;
    for (int i = 0; i < count; i++) // the short one is made in one way, and the long one in another
        keep(asprintf(&text, "%*s", i % 2 ? 10 : 1000, "") > 0 ? text : NULL);
}

static NOINLINE void export_all(long mib)
{
    void *pieces[1000];
    for (long i = 0; i < mib; i++)
        pieces[i] = obtain(MIB);
    for (long i = 0; i < mib; i++)
        free(pieces[i]);
}

static NOINLINE void swallow(long mib)
{
    for (long i = 0; i < mib; i++) {
        keep(obtain(MIB));
        usleep(10000);
    }
}

// Each child writes to the pages that it shares, over twenty seconds.
static void fork_writers(long mib)
{
    volatile char *shared = obtain((size_t)(mib * MIB));
    for (int child = 0; child < 3; child++) {
        if (fork() != 0)
            continue;
        for (long at = 0; at < mib * MIB; at += 4096) {
            shared[at]++;
            if (at % (mib * MIB / 200) < 4096)
                usleep(100000);
        }
        pause();
    }
}

int main(void)
{
    for (;; reply("done")) {
        long count;
        const char *command = next_command(&count);
        for (long i = 0; IS(command, "wrapped") && i < count; i++) {
            add_user();
            add_group();
            add_report();
            keep(new_node());
            keep(new_node());
            keep(new_node());
        }
        if (IS(command, "label"))
            label((int)count);
        if (IS(command, "export"))
            export_all(count);
        if (IS(command, "swallow"))
            swallow(count);
        if (IS(command, "fork"))
            fork_writers(count);
        if (IS(command, "lazy")) {
            void *pages = mmap(NULL, (size_t)(count * MIB), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(memset(pages, 1, (size_t)(count * MIB)), (size_t)(count * MIB), MADV_FREE);
        }
    }
}
