// What has to be searched for in DWARF, which has no index of its own: the variables, the
// definition of each class by name, and the scope that each type is in.
#pragma once

#include <elfutils/libdw.h>

#include "base/intern.h"

struct catalog_variable {
    uint64_t addr; // as DWARF has it; of a thread-local, the offset in its module's block
    bool is_thread_local;
    Dwarf_Die die;
};

typedef VEC(struct catalog_variable) catalog_variables;
typedef VEC(Dwarf_Die) catalog_dies;

/** Of any number of modules, whose Dwarfs must outlive it. */
struct catalog {
    struct intern names;       // qualified, of namespaces and classes; the first is empty
    struct intmap scopes;      // by the place of a type's entry: the name that it is in, if any
    struct intmap definitions; // by the hash of the name
    catalog_dies classes;      // one of each name
};

/** What one module would add to a catalog. Starts as all zeros. */
struct catalog_part {
    catalog_variables variables;
    catalog_dies classes;
    index_list class_names;
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/** Fails if @dwarf is broken. */
bool catalog_read(struct catalog *catalog, Dwarf *dwarf, struct catalog_part *part);
void catalog_add(struct catalog *catalog, const struct catalog_part *part);
void catalog_part_free(struct catalog_part *part);

/** The qualified name of a type, which the caller frees; NULL if it has none. */
char *catalog_name(const struct catalog *catalog, Dwarf_Die *die);

/** Fails if no class has that qualified name, or several do that differ. */
bool catalog_find(const struct catalog *catalog, const char *name, Dwarf_Die *ret);

// For reading entries.

#define DIE_FOREACH(child, parent)                                                         \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &(child)) ? NULL : &(child); \
         more_##child; more_##child = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
bool die_is_class(Dwarf_Die *die);
