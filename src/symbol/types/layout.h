// Where in a type its pointers and containers lie, and what the source code calls each.
#pragma once

#include "base/range.h"
#include "symbol/types/types.h"

/** Returns @type, with its fields. */
struct type *layout_of(struct types *types, struct type *type);

/** The one class of about @bytes that has a member of the type @link at @offset, or NULL. */
struct type *layout_find_host(struct types *types, struct type *link, uint64_t offset,
                              struct range bytes);
