// Who holds the blocks: a tree of paths that lead from a variable or a thread through types and
// sizes. A block is booked to the first path that reaches it, which is one of the shortest.
#pragma once

#include "heap/kinds.h"

#define HOLDERS_TOP 0 // the parent of the roots

struct holder {
    uint32_t parent, depth;
    uint64_t step; // what its blocks are; for a root, its name
    struct heap_total own, retained;
    uint32_t link; // a node under another root, with blocks like its own that they point to; or 0
    uint32_t root;
    bool is_chain; // its blocks lead to more of the same, which are folded in
};

struct holders {
    VEC(struct holder) nodes; // a parent comes before its children
    struct intern root_names;
    struct intern keys; // a parent and a step
    index_list nodes_by_key;
    struct {
        uint32_t parent, node;
        uint64_t step;
    } last; // that was asked for
};

void holders_init(struct holders *holders);
void holders_free(struct holders *holders);

uint32_t holders_root(struct holders *holders, const char *name);

/** Books a block of @kind and @bytes under @parent, and returns its node. */
uint32_t holders_add(struct holders *holders, uint32_t parent, uint32_t kind, uint64_t bytes);

/** Notes that a block of node @from points to one of node @to. */
void holders_link(struct holders *holders, uint32_t from, uint32_t to);

/** Works out what each node retains. */
void holders_sum(struct holders *holders);

/** The caller frees it. */
char *holders_name(const struct holders *holders, const struct kinds *kinds, uint32_t node);

/** "Session", "text", "48-byte block" or "block of up to 8 KiB". The caller frees it. */
char *holders_describe(const struct kinds *kinds, uint32_t kind, uint64_t bytes);
