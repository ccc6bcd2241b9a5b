// Which definitions of malloc and its kin a process calls. Most have one set, but a program may
// bring a jemalloc of its own under a prefix, and a library may be bound past the program's choice.
#pragma once

#include "image/loader.h"

#define BINDING_MAX_SCOPES 4

struct definition {
    struct binary_symbol symbol; // without any prefix
    const struct module *module; // the loader's
};

/** The definitions among which one allocator's names are looked up, in order. */
typedef VEC(struct definition) binding_scope;

struct binding {
    binding_scope scopes[BINDING_MAX_SCOPES]; // each has an anchor and a free
    size_t count;
};

/** Fills @binding, which starts as all zeros. An allocator too many is named in @warnings. */
void binding_find(const struct process *process, const struct loader *loader,
                  struct binding *binding, string_list *warnings);
void binding_free(struct binding *binding);

/** The first definition of @name, or NULL. */
const struct definition *binding_look_up(const binding_scope *scope, const char *name);

/** The definition that stands for the allocator, or NULL. A linker may have dropped its malloc. */
static inline const struct definition *binding_anchor(const binding_scope *scope)
{
    return binding_look_up(scope, "malloc") ?: binding_look_up(scope, "mi_malloc_aligned");
}

static inline uint64_t binding_address(const struct definition *definition)
{
    return definition->module->bias + definition->symbol.addr;
}
