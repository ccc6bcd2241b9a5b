#include "heap/holders.h"

#include <inttypes.h>

#include "base/units.h"

#define MAX_DEPTH 24
#define MAX_NODES (1 << 18) // past this, blocks are booked to their holder's node
#define MAX_EXACT_BYTES 1024
#define KIND_SHIFT 48
#define ROOT_STEP (1ULL << 63)

void holders_init(struct holders *holders)
{
    *holders = (struct holders){0};
    VEC_PUSH(&holders->nodes, {0});
}

void holders_free(struct holders *holders)
{
    free(holders->nodes.items);
    free(holders->nodes_by_key.items);
    intern_free(&holders->root_names);
    intern_free(&holders->keys);
}

// A step that the path has taken before leads back to that node, which folds lists and trees.
static uint32_t find_child(struct holders *holders, uint32_t parent, uint64_t step)
{
    uint64_t key[] = {parent, step};
    uint32_t id = intern_find(&holders->keys, key, sizeof(key));
    if (id != INTERN_NONE)
        return holders->nodes_by_key.items[id];

    uint32_t node = parent, depth = holders->nodes.items[parent].depth;
    while (node != HOLDERS_TOP && holders->nodes.items[node].step != step)
        node = holders->nodes.items[node].parent;
    if (node != HOLDERS_TOP) {
        holders->nodes.items[node].is_chain = true;
    } else if (parent != HOLDERS_TOP && (depth == MAX_DEPTH || holders->nodes.count >= MAX_NODES)) {
        return parent;
    } else {
        node = (uint32_t)holders->nodes.count;
        VEC_PUSH(&holders->nodes, {.parent = parent,
                                   .depth = depth + 1,
                                   .step = step,
                                   .root = parent ? holders->nodes.items[parent].root : node});
    }
    intern_add(&holders->keys, key, sizeof(key));
    return VEC_PUSH(&holders->nodes_by_key, node);
}

uint32_t holders_root(struct holders *holders, const char *name)
{
    if (holders->nodes.count >= MAX_NODES / 2 &&
        intern_find(&holders->root_names, name, strlen(name)) == INTERN_NONE)
        name = "other roots";
    return find_child(holders, HOLDERS_TOP,
                      ROOT_STEP | intern_add(&holders->root_names, name, strlen(name)));
}

static uint64_t size_class(uint64_t bytes)
{
    return bytes <= MAX_EXACT_BYTES ? bytes
                                    : 1ULL << MIN(64 - __builtin_clzll(bytes - 1), KIND_SHIFT - 1);
}

uint32_t holders_add(struct holders *holders, uint32_t parent, uint32_t kind, uint64_t bytes)
{
    uint64_t step = kind == KIND_UNKNOWN ? size_class(bytes) : 1ULL << KIND_SHIFT | kind;
    if (holders->last.step != step || holders->last.parent != parent) {
        holders->last.node = find_child(holders, parent, step);
        holders->last.parent = parent;
        holders->last.step = step;
    }
    heap_total_add(&holders->nodes.items[holders->last.node].own, bytes);
    return holders->last.node;
}

void holders_link(struct holders *holders, uint32_t from, uint32_t to)
{
    struct holder *nodes = holders->nodes.items;
    if (nodes[from].step == nodes[to].step && nodes[from].root != nodes[to].root &&
        nodes[to].own.blocks >= nodes[nodes[from].link].own.blocks)
        nodes[from].link = to;
}

void holders_sum(struct holders *holders)
{
    for (size_t i = holders->nodes.count; i-- > 1;) {
        struct holder *node = &holders->nodes.items[i],
                      *parent = &holders->nodes.items[node->parent];
        parent->retained.blocks += node->retained.blocks += node->own.blocks;
        parent->retained.bytes += node->retained.bytes += node->own.bytes;
    }
}

char *holders_describe(const struct kinds *kinds, uint32_t kind, uint64_t bytes)
{
    if (kind != KIND_UNKNOWN)
        return xstrdup(kind == KIND_TEXT ? "text" : kinds_name(kinds, kind));
    if (bytes <= MAX_EXACT_BYTES)
        return xasprintf("%" PRIu64 "-byte block", bytes);
    return xasprintf("block of up to %s", units_size((double)size_class(bytes)).text);
}

char *holders_name(const struct holders *holders, const struct kinds *kinds, uint32_t node)
{
    const struct holder *holder = &holders->nodes.items[node];
    if (holder->step & ROOT_STEP)
        return xstrdup(intern_get(&holders->root_names, (uint32_t)holder->step, NULL));
    uint32_t kind = holder->step >> KIND_SHIFT ? (uint32_t)holder->step : KIND_UNKNOWN;
    AUTO(freep) char *name = holders_describe(kinds, kind, holder->step);
    return xasprintf("%s%s", name, holder->is_chain ? " (chain)" : "");
}
