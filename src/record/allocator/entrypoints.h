// The functions through which programs allocate and free, and how to read a call to each.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/protocol.h"

enum entrypoint_role {
    ROLE_CORE,     // followed wherever it is defined
    ROLE_OPTIONAL, // often a wrapper; followed if malloc's module defines it and it is not one
    ROLE_IF_USED,  // the same, and only if the program has it or some module imports it
    ROLE_WRAPPER,  // cannot be followed, and is known to be a wrapper in glibc and jemalloc
};

struct entrypoint {
    const char *symbol;
    struct call_shape shape;
    enum entrypoint_role role;
};

/** The first is malloc. */
extern const struct entrypoint entrypoints[];
extern const size_t entrypoint_count;

bool entrypoint_is_known(const char *symbol);

/** For an allocator's own names, and a jemalloc that was built with a prefix, as Rust's is. */
const char *entrypoint_strip_prefix(const char *symbol);
bool entrypoint_is_prefixed(const char *symbol);
