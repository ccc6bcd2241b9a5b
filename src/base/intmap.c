#include "base/intmap.h"

#include <string.h>

#include "base/alloc.h"

static uint64_t *cell_at(const struct intmap *map, size_t index)
{
    return map->cells + (index & (map->capacity - 1)) * map->cell_words;
}

static size_t home_of(uint64_t key)
{
    key *= 0x9e3779b97f4a7c15ULL;
    key ^= key >> 32;
    return (key * 0xd6e8feb86659fd93ULL) >> 32;
}

// The cell that holds @key, or the empty one where it would go.
static uint64_t *probe(const struct intmap *map, uint64_t key)
{
    for (size_t index = home_of(key);; index++) {
        uint64_t *cell = cell_at(map, index);
        if (*cell == key || *cell == 0)
            return cell;
    }
}

static void grow(struct intmap *map)
{
    struct intmap old = *map;
    map->capacity = MAX(16, old.capacity * 2);
    map->cells = xcalloc(map->capacity, map->cell_words * 8);
    for (size_t i = 0; i < old.capacity; i++) {
        const uint64_t *cell = cell_at(&old, i);
        if (*cell)
            memcpy(probe(map, *cell), cell, map->cell_words * 8);
    }
    free(old.cells);
}

void intmap_clear(struct intmap *map)
{
    free(map->cells);
    *map = (struct intmap){.cell_words = map->cell_words};
}

void *intmap_find(const struct intmap *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    uint64_t *cell = probe(map, key);
    return *cell ? cell + 1 : NULL;
}

void *intmap_insert(struct intmap *map, uint64_t key, bool *added)
{
    if (map->count * 4 >= map->capacity * 3)
        grow(map);

    uint64_t *cell = probe(map, key);
    if (added)
        *added = !*cell;
    if (!*cell) {
        *cell = key;
        map->count++;
    }
    return cell + 1;
}

void intmap_remove(struct intmap *map, void *value)
{
    // Later entries of the run move back into the hole, so that no tombstones build up.
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)((uint64_t *)value - map->cells) / map->cell_words;
    for (size_t index = hole + 1; *cell_at(map, index); index++) {
        const uint64_t *cell = cell_at(map, index);
        if (((index - home_of(*cell)) & mask) >= ((index - hole) & mask)) {
            memcpy(cell_at(map, hole), cell, map->cell_words * 8);
            hole = index;
        }
    }
    memset(cell_at(map, hole), 0, map->cell_words * 8);
    map->count--;
}

void intmap_filter(struct intmap *map, bool (*keep)(void *context, uint64_t key, void *value),
                   void *context)
{
    if (!map->count)
        return;

    // No entry moves across an empty cell, so a walk that starts at one sees each entry once.
    size_t start = 0;
    while (*cell_at(map, start))
        start++;
    for (size_t index = start; index < start + map->capacity; index++) {
        uint64_t *cell = cell_at(map, index);
        while (*cell && !keep(context, *cell, cell + 1))
            intmap_remove(map, cell + 1);
    }
}

void *intmap_next(const struct intmap *map, size_t *position)
{
    while (*position < map->capacity) {
        uint64_t *cell = cell_at(map, (*position)++);
        if (*cell)
            return cell + 1;
    }
    return NULL;
}
