#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

void intern_free(struct intern *table)
{
    intmap_clear(&table->ids);
    free(table->items.items);
    free(table->pool.items);
    *table = (struct intern){0};
}

// Different bytes with one hash take successive keys. *@ret_key is the first that is free.
static uint32_t search(const struct intern *table, const void *data, size_t bytes,
                       uint64_t *ret_key)
{
    for (*ret_key = XXH3_64bits(data, bytes) | 1;; *ret_key += 2) {
        const uint32_t *id = intmap_find(&table->ids, *ret_key);
        if (!id)
            return INTERN_NONE;
        size_t known_bytes;
        const void *known = intern_get(table, *id, &known_bytes);
        if (known_bytes == bytes && memcmp(known, data, bytes) == 0)
            return *id;
    }
}

uint32_t intern_find(const struct intern *table, const void *data, size_t bytes)
{
    uint64_t key;
    return search(table, data, bytes, &key);
}

uint32_t intern_add(struct intern *table, const void *data, size_t bytes)
{
    uint64_t key;
    uint32_t id = search(table, data, bytes, &key);
    if (id != INTERN_NONE)
        return id;

    id = intern_count(table);
    if (id == 0)
        table->ids = INTMAP_OF(uint32_t);
    *(uint32_t *)intmap_insert(&table->ids, key, NULL) = id;
    VEC_PUSH(&table->items, {table->pool.count, bytes});

    size_t padded = ALIGN_UP(bytes + 1, 8);
    VEC_RESERVE(&table->pool, padded);
    char *copy = table->pool.items + table->pool.count;
    memcpy(copy, data, bytes);
    memset(copy + bytes, 0, padded - bytes);
    table->pool.count += padded;
    return id;
}

const void *intern_get(const struct intern *table, uint32_t id, size_t *ret_bytes)
{
    if (ret_bytes)
        *ret_bytes = table->items.items[id].bytes;
    return table->pool.items + table->items.items[id].offset;
}
