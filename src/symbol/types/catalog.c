#include "symbol/types/catalog.h"

#include <dwarf.h>

#define MAX_DEPTH 64
#define MAX_NAME_BYTES (64 * KIB)

struct definition {
    Dwarf_Die die;
    bool is_ambiguous;
};

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), ret) != NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, attribute, &found), &number) == 0 ? number : otherwise;
}

bool die_is_class(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){.scopes = INTMAP_OF(uint32_t),
                                .definitions = INTMAP_OF(struct definition)};
    intern_add(&catalog->names, "", 0);
}

void catalog_free(struct catalog *catalog)
{
    intern_free(&catalog->names);
    intmap_clear(&catalog->scopes);
    intmap_clear(&catalog->definitions);
    free(catalog->classes.items);
}

void catalog_part_free(struct catalog_part *part)
{
    free(part->variables.items);
    free(part->classes.items);
    free(part->class_names.items);
}

// Compilers and demanglers put spaces in different places.
static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = *name == ' ' ? hash : (hash ^ (uint8_t)*name) * 0x100000001b3;
    return hash ?: 1;
}

// A class that is defined outside the one that declares it refers back to its declaration.
static uint32_t scope_of(const struct catalog *catalog, Dwarf_Die *die)
{
    Dwarf_Die declaration;
    bool is_apart = die_follow(die, DW_AT_specification, &declaration);
    const uint32_t *scope =
        intmap_find(&catalog->scopes, (uintptr_t)(is_apart ? declaration.addr : die->addr));
    return scope ? *scope : 0;
}

static char *qualify(const struct catalog *catalog, uint32_t scope, const char *name)
{
    size_t bytes;
    const char *outer = intern_get(&catalog->names, scope, &bytes);
    return scope && bytes < MAX_NAME_BYTES ? xasprintf("%s::%s", outer, name) : xstrdup(name);
}

char *catalog_name(const struct catalog *catalog, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name ? qualify(catalog, scope_of(catalog, die), name) : NULL;
}

static uint32_t add_name(struct catalog *catalog, uint32_t scope, const char *name)
{
    AUTO(freep) char *whole = qualify(catalog, scope, name);
    return intern_add(&catalog->names, whole, strlen(whole));
}

static void add_variable(Dwarf_Die *die, catalog_variables *variables)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr(die, DW_AT_location, &location) ||
        dwarf_whatform(&location) == DW_FORM_sec_offset ||
        dwarf_whatform(&location) == DW_FORM_loclistx)
        return;

    // Most are locals, and libdw keeps each expression that it has parsed.
    Dwarf_Block block;
    if (dwarf_formblock(&location, &block) != 0 || !block.length ||
        (*block.data >= DW_OP_lit0 && *block.data <= DW_OP_piece) ||
        dwarf_getlocation(&location, &ops, &count) != 0 || !count)
        return;
    Dwarf_Addr addr = ops[0].number;
    if (ops[0].atom == DW_OP_addrx && (dwarf_getlocation_attr(&location, ops, &indexed) != 0 ||
                                       dwarf_formaddr(&indexed, &addr) != 0))
        return;
    if (count == 1 && (ops[0].atom == DW_OP_addr || ops[0].atom == DW_OP_addrx) && addr > 1)
        VEC_PUSH(variables, {addr, false, *die});
    else if (count == 2 &&
             (ops[1].atom == DW_OP_form_tls_address || ops[1].atom == DW_OP_GNU_push_tls_address))
        VEC_PUSH(variables, {addr, true, *die});
}

// Returns the scope of what is inside it.
static uint32_t add_class(struct catalog *catalog, Dwarf_Die *die, uint32_t scope,
                          struct catalog_part *part)
{
    if (scope)
        *(uint32_t *)intmap_insert(&catalog->scopes, (uintptr_t)die->addr, NULL) = scope;
    const char *name = dwarf_diename(die);
    bool is_defined = !dwarf_hasattr(die, DW_AT_declaration);
    if (!name || (!is_defined && !dwarf_haschildren(die)))
        return scope;
    uint32_t own = add_name(catalog, scope_of(catalog, die), name);
    if (is_defined) {
        VEC_PUSH(&part->classes, *die);
        VEC_PUSH(&part->class_names, own);
    }
    return own;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool read_scope(struct catalog *catalog, Dwarf_Die *parent, uint32_t scope, int depth,
                       struct catalog_part *part)
{
    Dwarf_Die die;
    int status = depth < MAX_DEPTH ? dwarf_child(parent, &die) : 1;
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        uint32_t inner = scope;
        if (tag == DW_TAG_invalid)
            return false;
        if (tag == DW_TAG_variable)
            add_variable(&die, &part->variables);
        if (tag == DW_TAG_namespace)
            inner = add_name(catalog, scope, dwarf_diename(&die) ?: "(anonymous namespace)");
        else if (die_is_class(&die))
            inner = add_class(catalog, &die, scope, part);
        else if (tag != DW_TAG_lexical_block &&
                 (tag != DW_TAG_subprogram || dwarf_hasattr(&die, DW_AT_declaration)))
            continue;
        if (!read_scope(catalog, &die, inner, depth + 1, part))
            return false;
    }
    return status > 0;
}

static bool read_units(struct catalog *catalog, Dwarf *dwarf, struct catalog_part *part)
{
    Dwarf_Die die;
    int status;
    for (Dwarf_CU *unit = NULL;
         (status = dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL)) == 0;) {
        if (!die.addr || !read_scope(catalog, &die, 0, 0, part))
            return false;
    }
    return status > 0;
}

bool catalog_read(struct catalog *catalog, Dwarf *dwarf, struct catalog_part *part)
{
    Dwarf *shared = dwarf_getalt(dwarf); // that dwz has made
    return (!shared || read_units(catalog, shared, part)) && read_units(catalog, dwarf, part);
}

void catalog_add(struct catalog *catalog, const struct catalog_part *part)
{
    for (size_t i = 0; i < part->classes.count; i++) {
        Dwarf_Die die = part->classes.items[i];
        bool added;
        struct definition *definition = intmap_insert(
            &catalog->definitions,
            hash_name(intern_get(&catalog->names, part->class_names.items[i], NULL)), &added);
        if (added)
            definition->die = VEC_PUSH(&catalog->classes, die);
        else
            definition->is_ambiguous |= dwarf_bytesize(&definition->die) != dwarf_bytesize(&die);
    }
}

bool catalog_find(const struct catalog *catalog, const char *name, Dwarf_Die *ret)
{
    const struct definition *definition = intmap_find(&catalog->definitions, hash_name(name));
    if (!definition || definition->is_ambiguous)
        return false;
    *ret = definition->die;
    return true;
}
