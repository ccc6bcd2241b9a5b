// Finds the allocator that a process really calls, by looking its symbols up as the loader did.
#pragma once

#include "image/loader.h"
#include "record/entrypoints.h"
#include "x86/flow.h"

/** A function to follow. Wrappers around another are left out, and aliases are listed once. */
struct allocator_entry {
    const struct entrypoint *entrypoint;
    struct module module;
    uint64_t addr, size;
    uint64_t first_landing; // no jump leads between the entry and here
};

struct allocator {
    const char *name;                    // "glibc", "jemalloc", or its file's name
    VEC(struct allocator_entry) entries; // the first is malloc
};

/** Fills @allocator, which starts as all zeros, and adds to @warnings what will go unrecorded.
 *  Fails with ERR_UNSUPPORTED, and the reason, if there is none to be found. */
MUST_CHECK struct error *allocator_find(const struct process *process, const struct loader *loader,
                                        struct allocator *allocator, string_list *warnings);
void allocator_free(struct allocator *allocator);

/** The code of @entry as its file has it, valid until the next call. */
MUST_CHECK struct error *allocator_function(const struct allocator_entry *entry,
                                            struct x86_function *ret);

/** Whether @binary defines one of the entries. */
bool allocator_lives_in(const struct allocator *allocator, const struct binary *binary);
