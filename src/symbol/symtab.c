#include "symbol/symtab.h"

#include <string.h>

// How far back to look for a function that encloses a smaller symbol.
#define MAX_NESTING 4

// Of several names for one function, the one that a programmer would know sorts last.
static int compare_entries(const void *left, const void *right)
{
    const struct symtab_entry *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    if (a->exported != b->exported)
        return COMPARE(a->exported, b->exported);
    size_t a_prefix = strspn(a->name, "_"), b_prefix = strspn(b->name, "_");
    if (a_prefix != b_prefix)
        return COMPARE(b_prefix, a_prefix);
    size_t a_length = strcspn(a->name, "@"), b_length = strcspn(b->name, "@");
    return a_length != b_length ? COMPARE(b_length, a_length) : strcmp(b->name, a->name);
}

void symtab_read(Dwfl_Module *module, bool variables, symtab *table)
{
    int count = dwfl_module_getsymtab(module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr addr;
        GElf_Word section;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &addr, &section, NULL, NULL);
        if (!name || !*name || section == SHN_UNDEF || !symbol.st_size)
            continue;
        int type = GELF_ST_TYPE(symbol.st_info);
        if (variables ? type == STT_OBJECT
                      : type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE)
            VEC_PUSH(table, {addr, addr + symbol.st_size, name,
                             GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
    }
    VEC_SORT(table, compare_entries);
}

const struct symtab_entry *symtab_find(const symtab *table, uint64_t addr)
{
    size_t next = SEARCH_FIRST(i, table->count, table->items[i].start > addr);
    for (size_t back = 1; back <= MAX_NESTING && back <= next; back++) {
        if (addr < table->items[next - back].end)
            return &table->items[next - back];
    }
    return NULL;
}
