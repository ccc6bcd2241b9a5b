#include "explain/runtimes.h"

#include <string.h>

#include "base/text.h"
#include "symbol/pclntab.h"

const struct runtime runtime_go = {
    "Go", "Find what keeps these objects. `heapsnap threads` shows leaked goroutines.", {NULL}};

static const struct runtime others[] = {
    {"V8",
     "Take a heap snapshot, as with node --heapsnapshot-signal, and open it in DevTools.",
     {"libnode.so", "libv8", "node", "deno"}},
    {"the JVM", "Run `jcmd PID GC.class_histogram`, or take a heap dump.", {"libjvm.so"}},
    {".NET", "Take a dump with dotnet-gcdump.", {"libcoreclr.so"}},
    {"Ruby", "Dump its objects with ObjectSpace.dump_all.", {"libruby"}},
    {"BEAM", "Look at erlang:memory(), and at the processes that have the most.", {"beam.smp"}},
    {"CPython",
     "Count the objects in gc.get_objects() by type, or start it with tracemalloc.",
     {"libpython", "python2", "python3"}},
};

// A version may follow the name, but no more letters.
static bool is_called(const char *name, const char *start)
{
    return start && text_starts_with(name, start) &&
           strchr(".0123456789", name[strlen(start)]) != NULL;
}

const struct runtime *runtimes_detect(const struct modules *modules)
{
    VEC_FOREACH (module, &modules->loaded) {
        if (pclntab_is_expected(module->binary))
            return &runtime_go;
        for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
            for (size_t n = 0; n < ARRAY_SIZE(others[i].files); n++) {
                if (is_called(module->binary->name, others[i].files[n]))
                    return &others[i];
            }
        }
    }
    return NULL;
}
