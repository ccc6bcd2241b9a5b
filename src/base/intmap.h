// A hash table from non-zero 64-bit keys to values of one size, stored in place.
// A pointer to a value dies at the next insertion or removal.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct intmap {
    size_t cell_words; // the key and the value
    size_t capacity;   // zero or a power of two
    size_t count;
    uint64_t *cells;
};

#define INTMAP_OF(type) ((struct intmap){.cell_words = 1 + (sizeof(type) + 7) / 8})

/** Empties the map and releases its memory. It stays usable. */
void intmap_clear(struct intmap *map);

void *intmap_find(const struct intmap *map, uint64_t key);

/** Finds the value of @key, or adds one of zeros. *@added, unless NULL, tells which. */
void *intmap_insert(struct intmap *map, uint64_t key, bool *added);

/** Removes the entry whose @value was just found. */
void intmap_remove(struct intmap *map, void *value);

/** Calls @keep once for each entry, and removes those for which it returns false. */
void intmap_filter(struct intmap *map, bool (*keep)(void *context, uint64_t key, void *value),
                   void *context);

/** Returns the next value, or NULL after the last. Start with *@position at 0. */
void *intmap_next(const struct intmap *map, size_t *position);

static inline uint64_t intmap_key(const void *value)
{
    return ((const uint64_t *)value)[-1];
}
