// For other profilers to profile. It leaks here and in a plugin, spins if told to, and exits.
#include <dlfcn.h>
#include <time.h>

#include "target.h"

static NOINLINE void leak_small(void)
{
    for (int i = 0; i < 20000; i++)
        keep(malloc(200)); // SMALL LINE
}

static NOINLINE void leak_large(void)
{
    for (int i = 0; i < 50; i++)
        keep(calloc(1, 100000));
}

static NOINLINE void churn(void)
{
    for (int i = 0; i < 5000; i++)
        free(keep(malloc(1000)));
}

static NOINLINE void spin(clock_t ticks)
{
    for (clock_t end = clock() + ticks; clock() < end;) {
        for (volatile int i = 0; i < 1000000; i++)
            ;
    }
}

static NOINLINE void spin_long(void)
{
    spin(CLOCKS_PER_SEC / 4);
}

static NOINLINE void spin_short(void)
{
    spin(CLOCKS_PER_SEC / 10);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        spin_long();
        spin_short();
        return 0;
    }
    void *plugin = dlopen(argv[1], RTLD_NOW);
    REQUIRE(plugin);
    void (*run)(void) = dlsym(plugin, "plugin_run");
    for (int i = 0; i < 100; i++)
        run();
    leak_small();
    leak_large();
    churn();
    return 0;
}
