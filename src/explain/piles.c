#include "explain/piles.h"

#include <string.h>

uint32_t piles_add(struct piles *piles, const char *name, int64_t bytes)
{
    uint32_t id = intern_add(&piles->names, name, strlen(name));
    if (id == piles->list.count)
        VEC_PUSH(&piles->list, {0});
    piles->list.items[id].count++;
    piles->list.items[id].bytes += bytes;
    return id;
}

int64_t piles_bytes(const struct piles *piles, const char *name)
{
    uint32_t id = intern_find(&piles->names, name, strlen(name));
    return id == INTERN_NONE ? 0 : piles->list.items[id].bytes;
}

void piles_free(struct piles *piles)
{
    intern_free(&piles->names);
    free(piles->list.items);
    *piles = (struct piles){0};
}
