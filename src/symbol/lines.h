// Files, lines and inlined calls, from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include "base/vec.h"

/** A place in one function. Its strings live as long as the Dwarf, and any may be NULL. */
struct source_place {
    const char *function; // mangled, if `is_linkage_name`
    bool is_linkage_name;
    const char *folder; // that a relative `file` starts from
    const char *file;
    int line;
};

typedef VEC(struct source_place) source_places;

struct lines_range {
    uint64_t start, end;
    Dwarf_Die die;
};

typedef VEC(struct lines_range) lines_ranges;

/** Compilers may leave .debug_aranges out, so the units are indexed here. Starts as all zeros. */
struct lines {
    lines_ranges units;
    lines_ranges functions; // of the unit that was used last
    const void *functions_unit;
};

void lines_index(struct lines *lines, Dwarf *dwarf);
void lines_free(struct lines *lines);

/** Adds the places at @addr: the innermost inlined function first, the real function last.
 *  It is quickest when addresses come in order. */
void lines_find(struct lines *lines, uint64_t addr, source_places *places);

/** The real function at @addr, if there is one. */
bool lines_find_function(struct lines *lines, uint64_t addr, Dwarf_Die *ret);
