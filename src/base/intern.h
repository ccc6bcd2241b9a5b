// Numbers distinct byte strings 0, 1, 2... in the order in which they are first seen.
// All zeros is an empty table.
#pragma once

#include <stdint.h>

#include "base/intmap.h"
#include "base/vec.h"

#define INTERN_NONE UINT32_MAX

struct intern_item {
    size_t offset;
    size_t bytes;
};

struct intern {
    struct intmap ids; // by hash
    VEC(struct intern_item) items;
    VEC(char) pool;
};

void intern_free(struct intern *table);

/** The id of these bytes, or INTERN_NONE. */
uint32_t intern_find(const struct intern *table, const void *data, size_t bytes);
uint32_t intern_add(struct intern *table, const void *data, size_t bytes);

/** The bytes of @id, aligned to 8 and followed by a NUL, valid until the next addition.
 *  @ret_bytes may be NULL. */
const void *intern_get(const struct intern *table, uint32_t id, size_t *ret_bytes);

static inline uint32_t intern_count(const struct intern *table)
{
    return (uint32_t)table->items.count;
}
