// Uses a second allocator beside its own malloc: with -DPREFIXED a jemalloc that is linked in, and
// otherwise the one to which the library named by its argument binds under RTLD_DEEPBIND, or
// with a second argument in a namespace of its own. With -DLIBRARY it is that library. With
// -DBY_NAME=PREFIX the library is an allocator, and is called by its own names.
#include <dlfcn.h>

#include "target.h"

#ifdef LIBRARY

void *other_malloc(size_t size)
{
    return keep(malloc(size));
}

void other_free(void *block)
{
    free(block);
}

#else

void *je_malloc(size_t size);
void je_free(void *block);

static void *(*other_malloc)(size_t size);
static void (*other_free)(void *block);

static NOINLINE void use_first(void)
{
    free(keep(malloc(10)));
    keep(malloc(100));
}

static NOINLINE void use_second(void)
{
    other_free(other_malloc(20));
    keep(other_malloc(300));
}

int main(__attribute__((unused)) int argc, __attribute__((unused)) char **argv)
{
#ifdef PREFIXED
    other_malloc = je_malloc;
    other_free = je_free;
#elif defined(BY_NAME)
    void *library = dlopen(argv[1], RTLD_NOW);
    REQUIRE(library);
    other_malloc = dlsym(library, BY_NAME "malloc");
    other_free = dlsym(library, BY_NAME "free");
#else
    void *library = argc > 2 ? dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW)
                             : dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND);
    REQUIRE(library);
    other_malloc = dlsym(library, "other_malloc");
    other_free = dlsym(library, "other_free");
#endif
    for (long count;; reply("%ld %ld", count * 100, count * 300)) {
        next_command(&count);
        for (long i = 0; i < count; i++) {
            use_first();
            use_second();
        }
    }
}

#endif
