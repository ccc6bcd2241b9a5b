// The variables whose types debug information gives: globals, thread-locals and the locals of each
// thread's frames.
#pragma once

#include "heap/statics.h"
#include "symbol/types/types.h"

enum variable_sort {
    VARIABLE_GLOBAL,
    VARIABLE_THREAD_LOCAL,
    VARIABLE_LOCAL,
    VARIABLE_PARAMETER,
};

struct variable {
    uint64_t start; // of a local in a register: its value
    enum variable_sort sort;
    Dwarf_Die die;
    const char *function; // of a local; may be NULL
    const struct image_thread *thread;
};

struct declared {
    struct types types;
    VEC(struct variable) in_memory; // by address
    VEC(struct variable) in_registers;
    index_list described; // the binaries whose debug information is in use
};

/** Warns of debug information that is broken or is another build's, and leaves it unused. */
void declared_find(struct statics *statics, struct declared *ret);
void declared_free(struct declared *variables);

/** The debug information of libc is never read: it is large, and tells of few blocks. */
bool declared_is_libc(const struct binary *binary);

bool declared_covers(const struct declared *variables, const struct binary *binary);

/** The variable that @addr lies in, and its type; or NULL. */
const struct variable *declared_at(struct declared *variables, uint64_t addr,
                                   struct type **ret_type);

/** "cache", "scratch (thread-local)" or "server in main()". The caller frees it. */
char *declared_name(const struct variable *variable);
