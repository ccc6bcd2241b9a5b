// Things that are added up by name: mappings, descriptors, or blocks of one sort.
#pragma once

#include "base/intern.h"

struct pile {
    int64_t count, bytes;
};

/** Starts as all zeros. */
struct piles {
    struct intern names;
    VEC(struct pile) list; // by name
};

/** Adds one thing of @bytes, and returns the number of its pile. */
uint32_t piles_add(struct piles *piles, const char *name, int64_t bytes);

/** 0 if there is no such pile. */
int64_t piles_bytes(const struct piles *piles, const char *name);

static inline const char *piles_name(const struct piles *piles, const struct pile *pile)
{
    return intern_get(&piles->names, (uint32_t)(pile - piles->list.items), NULL);
}

void piles_free(struct piles *piles);
