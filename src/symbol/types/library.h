// The containers and smart pointers of libstdc++, libc++ and Rust, by their names and members.
#pragma once

#include "symbol/types/types.h"

/** If @type is a container, fills in the role, type and parts of @field. */
bool library_find_container(struct types *types, struct type *type, struct field *field);

/** What the pointers in @type do; FIELD_PLAIN unless it is a smart pointer or an iterator. */
enum field_hold library_hold(const struct type *type);

/** Whether programs know the container inside @type by that name, as std::map's tree. */
bool library_is_facade(const struct type *type);

/** Whether @type is a library's, so that its members mean nothing to the reader. */
bool library_has(const struct type *type);

/** Whether @type is a library's, and its name starts with @name. */
bool library_is(const struct type *type, const char *name);

/** If objects of the class @name keep count of an object inside them, as those of make_shared() do:
 *  the type of that, and the bytes before it. Else NULL. */
struct type *library_find_counted(struct types *types, const char *name, uint64_t *ret_header);

/** What a block of @type is called: Rust's counts are left out. */
const char *library_block_name(struct types *types, struct type *type);
