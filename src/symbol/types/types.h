// The types of a program, each once however many of its files describe it.
#pragma once

#include "symbol/types/catalog.h"

enum field_role {
    FIELD_POINTER,
    FIELD_TEXT,    // a string's pointer to its characters
    FIELD_NOTHING, // never has a pointer, whatever it seems to have
    FIELD_UNKNOWN, // may have any, as a union does
    FIELD_ARRAY,

    // Containers, which have `parts`:
    FIELD_VECTOR,
    FIELD_RING,
    FIELD_NODES,
    FIELD_DEQUE,
    FIELD_SWISS_TABLE,
    FIELD_BTREE,
};

enum field_hold {
    FIELD_PLAIN,
    FIELD_OWNS,
    FIELD_BORROWS,
};

#define FIELD_NO_PART UINT32_MAX

/** Where the parts of a container lie in it, and in its nodes. */
struct field_parts {
    uint32_t head;             // the pointer to its elements, or to its first node
    uint32_t size;             // the number of elements; FIELD_NO_PART if it keeps none
    uint32_t more[2];          // what else its role needs
    uint32_t links[2], header; // in a node: the pointers to further ones, and the element
    struct type *values;       // of a B-tree, which keeps them apart from its keys
    uint32_t values_at, count_at;
};

/** Holds if the masked bits at `offset` are one of `values`, or with `is_negated` none of them. */
struct field_condition {
    uint64_t offset, mask;
    VEC(uint64_t) values;
    bool is_negated;
    const struct field_condition *outer; // which must hold too; may be NULL
};

/** A part of a type that may have pointers. */
struct field {
    enum field_role role;
    enum field_hold hold;
    uint64_t offset, bytes;
    struct type *type;                       // that it points to, or of its elements; NULL for void
    uint32_t label;                          // in `labels`, or 0
    bool is_flexible;                        // an array that runs on to the end of the block
    bool may_be_unset;                       // it is in a union
    const struct field_condition *condition; // may be NULL
    struct field_parts parts;
};

struct type {
    Dwarf_Die die;
    char *name;      // short, and fit to show
    char *full_name; // qualified; NULL if it has none
    uint64_t bytes;  // 0 if it is not known

    // Filled in by layout_of():
    bool is_laid_out, is_flexible;
    uint64_t alignment; // if it is more than a pointer's
    VEC(struct field) fields;

    uint32_t kinds[3]; // for the caller, who finds them 0
};

/** What the source code calls a field. Any part may be NULL. */
struct field_label {
    char *path;                      // "Server::sessions_"
    const char *container, *element; // "map<int, Session>" and "Session"
};

struct types {
    struct catalog catalog;
    VEC(struct type *) all;
    struct intmap by_die;
    struct intern keys; // of the named classes
    VEC(struct type *) by_key;
    struct intern label_keys;
    VEC(struct field_label) labels; // the first stands for none
    VEC(struct field_condition *) conditions;
};

void types_init(struct types *types);
void types_free(struct types *types);

/** The type that @die describes, past any typedefs and qualifiers. NULL for void or a function. */
struct type *types_of(struct types *types, Dwarf_Die *die);

/** The type of a variable or a member, or that a pointer or an array is of; or NULL. */
struct type *types_within(struct types *types, Dwarf_Die *die);

/** The class with this qualified name, or NULL. */
struct type *types_named(struct types *types, const char *name);

/** A type that DWARF does not describe. It takes over @name. */
struct type *types_new(struct types *types, char *name, uint64_t bytes);

/** Whether @die is a member or a base class that lies at a fixed place in an object, and where. */
bool types_member_offset(Dwarf_Die *die, uint64_t *ret);

/** The argument number @index of a template, among those that are types; or NULL. */
struct type *types_argument(struct types *types, struct type *type, unsigned index);

struct types_member {
    uint64_t offset;
    struct type *type;
};

/** Finds the member @name in @type, or else in what that consists of. */
bool types_find_member(struct types *types, struct type *type, const char *name,
                       struct types_member *ret);

bool types_is_pointer(const struct type *type);
