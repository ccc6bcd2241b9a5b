// The memory from which a program can reach its blocks.
#pragma once

#include "heap/heap.h"

/** In the order in which they get the credit for a block that several hold. */
enum root_type {
    ROOT_MAPPING,      // variables of modules, and any other memory
    ROOT_THREAD_LOCAL, // or a thread's control block
    ROOT_STACK,
    ROOT_TYPES,
};

struct root {
    struct range range;
    enum root_type type;
    const struct mapping *mapping;
    const struct image_thread *thread; // may be NULL
};

typedef VEC(struct root) root_list;

/** Adds them, and warns if the image lacks memory that may hold pointers. */
void roots_find(const struct heap *heap, root_list *roots);

/** Whether @mapping is the stack of a thread, live or not. *@ret_pointer is its thread pointer, or
 * 0 for the main stack, whose thread has that elsewhere. */
bool roots_is_stack(struct image *image, const struct mapping *mapping, uint64_t *ret_pointer);
