// The functions, or the variables, in a module's symbol tables, by address.
#pragma once

#include <elfutils/libdwfl.h>

#include "base/vec.h"

struct symtab_entry {
    uint64_t start, end;
    const char *name; // lives as long as the module
    bool exported;
};

typedef VEC(struct symtab_entry) symtab;

void symtab_read(Dwfl_Module *module, bool variables, symtab *table);

/** The function that holds @addr, or NULL. It is never merely the nearest one. */
const struct symtab_entry *symtab_find(const symtab *table, uint64_t addr);
