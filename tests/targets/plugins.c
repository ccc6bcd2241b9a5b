// "cycle N" loads, calls and unloads each library among its arguments in turn, N times over.
// It answers with how many of them came to lie where the one before had been.
#include <dlfcn.h>

#include "target.h"

static NOINLINE void *use(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    void (*run)(void) = dlsym(library, "plugin_run");
    run();
    REQUIRE(dlclose(library) == 0);
    return run;
}

int main(int argc, char **argv)
{
    for (long rounds;;) {
        next_command(&rounds);
        long same_place = 0;
        void *last = NULL;
        for (long i = 0; i < rounds * (argc - 1); i++) {
            void *place = use(argv[1 + i % (argc - 1)]);
            same_place += place == last;
            last = place;
        }
        reply("%ld", same_place);
    }
}
