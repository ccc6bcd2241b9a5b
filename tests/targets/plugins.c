// "cycle N" loads, calls and unloads each library among its arguments in turn, N times over.
// It answers with how many of them came to lie where the one before had been.
// "hoard N" loads them all before it unloads any.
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

static void hoard(char **paths, int count)
{
    void *libraries[count];
    for (int i = 0; i < count; i++)
        libraries[i] = dlopen(paths[i], RTLD_NOW);
    for (int i = 0; i < count; i++)
        dlclose(libraries[i]);
}

int main(int argc, char **argv)
{
    for (long rounds;;) {
        for (bool hoards = IS(next_command(&rounds), "hoard"); hoards && rounds; rounds--)
            hoard(argv + 1, argc - 1);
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
