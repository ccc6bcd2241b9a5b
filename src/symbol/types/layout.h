// Where in a type its pointers and containers lie, and what the source code calls each.
#pragma once

#include "base/range.h"
#include "symbol/types/types.h"

/** Returns @type, with its fields. */
struct type *layout_of(struct types *types, struct type *type);

/** Whether @host has a member or a base class of the type @part at @offset. */
bool layout_has_part(struct types *types, struct type *host, const struct type *part,
                     uint64_t offset);

/** The one class of about @bytes that has a member of the type @link at @offset, or NULL. */
struct type *layout_find_host(struct types *types, struct type *link, uint64_t offset,
                              struct range bytes);
