// The functions of a program's own allocator, as --alloc and --free name them.
#pragma once

#include "record/allocator/allocator.h"

#define POOL_MAX_FUNCTIONS 16
#define POOL_MAX_NAME_BYTES 511

struct pool_function {
    char name[POOL_MAX_NAME_BYTES + 1]; // a symbol, MODULE+0xOFFSET or 0xADDRESS
    unsigned arg;                       // that holds the size, or the block to free; from 0
    bool frees;
};

struct pool {
    struct pool_function functions[POOL_MAX_FUNCTIONS];
    size_t count;
};

/** @text is FUNC[:ARG]. Fails with ERR_USAGE. */
MUST_CHECK struct error *pool_add(struct pool *pool, const char *text, bool frees);

/** How many of its functions free, or allocate. */
size_t pool_count(const struct pool *pool, bool frees);

/** In place of allocator_find(). @allocator borrows from @pool. */
MUST_CHECK struct error *pool_find(const struct pool *pool, const struct loader *loader,
                                   struct allocator *allocator);
