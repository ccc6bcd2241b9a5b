#include "symbol/lines.h"

#include <dwarf.h>

#define MAX_DEPTH 256

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct lines_range *)a)->start, ((const struct lines_range *)b)->start);
}

static void add_ranges(lines_ranges *ranges, Dwarf_Die *die, Dwarf_Die *owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        // Linkers leave the functions that they discard at address 0 or 1.
        if (start > 1 && start < end)
            VEC_PUSH(ranges, {start, end, *owner});
    }
}

static Dwarf_Die *find_range(const lines_ranges *ranges, uint64_t addr)
{
    size_t next = SEARCH_FIRST(i, ranges->count, ranges->items[i].start > addr);
    return next && addr < ranges->items[next - 1].end ? &ranges->items[next - 1].die : NULL;
}

void lines_index(struct lines *lines, Dwarf *dwarf)
{
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        add_ranges(&lines->units, &die, &die);
    VEC_SORT(&lines->units, compare_ranges);
}

void lines_free(struct lines *lines)
{
    free(lines->units.items);
    free(lines->functions.items);
}

// A function can be defined in a namespace, a class, or another function.
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static void index_functions(lines_ranges *functions, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &die, &die);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_lexical_block)
            index_functions(functions, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

// Moves @scope to its block or inlined call that holds @addr.
static bool descend(Dwarf_Die *scope, uint64_t addr)
{
    Dwarf_Die die;
    if (dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, addr) > 0) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *ret)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), ret) == 0;
}

static void set_function(struct source_place *place, Dwarf_Die *function)
{
    place->function = string_attribute(function, DW_AT_linkage_name);
    if (!place->function)
        place->function = string_attribute(function, DW_AT_MIPS_linkage_name);
    place->is_linkage_name = place->function != NULL;
    if (!place->function)
        place->function = string_attribute(function, DW_AT_name);
}

static void set_call_site(struct source_place *place, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    Dwarf_Word number;
    place->file = NULL;
    if (number_attribute(inlined, DW_AT_call_file, &number) &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        place->file = dwarf_filesrc(files, number, NULL, NULL);
    place->line = number_attribute(inlined, DW_AT_call_line, &number) ? (int)number : 0;
}

static Dwarf_Die *enter_unit(struct lines *lines, uint64_t addr)
{
    Dwarf_Die *unit = find_range(&lines->units, addr);
    if (unit && lines->functions_unit != unit->addr) {
        lines->functions_unit = unit->addr;
        lines->functions.count = 0;
        index_functions(&lines->functions, unit, 0);
        VEC_SORT(&lines->functions, compare_ranges);
    }
    return unit;
}

bool lines_find_function(struct lines *lines, uint64_t addr, Dwarf_Die *ret)
{
    const Dwarf_Die *function =
        enter_unit(lines, addr) ? find_range(&lines->functions, addr) : NULL;
    if (function)
        *ret = *function;
    return function != NULL;
}

void lines_find(struct lines *lines, uint64_t addr, source_places *places)
{
    Dwarf_Die *unit = enter_unit(lines, addr);
    if (!unit)
        return;

    Dwarf_Die chain[MAX_DEPTH];
    size_t count = 0;
    const Dwarf_Die *function = find_range(&lines->functions, addr);
    if (function) {
        Dwarf_Die scope = chain[count++] = *function;
        while (count < MAX_DEPTH && descend(&scope, addr)) {
            if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
                chain[count++] = scope;
        }
    }

    struct source_place place = {.folder = string_attribute(unit, DW_AT_comp_dir)};
    Dwarf_Line *line = dwarf_getsrc_die(unit, addr);
    if (line && dwarf_lineno(line, &place.line) == 0)
        place.file = dwarf_linesrc(line, NULL, NULL);
    if (!count)
        VEC_PUSH(places, place);
    while (count--) {
        set_function(&place, &chain[count]);
        VEC_PUSH(places, place);
        set_call_site(&place, unit, &chain[count]);
    }
}
