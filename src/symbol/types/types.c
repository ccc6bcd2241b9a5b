#include "symbol/types/types.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbol/types/spelling.h"

#define MAX_DEPTH 16
#define MAX_BYTES (1ULL << 40)
#define MAX_SEARCHED 2000 // members, for one of them

void types_init(struct types *types)
{
    *types = (struct types){.by_die = INTMAP_OF(struct type *)};
    catalog_init(&types->catalog);
    intern_add(&types->label_keys, "", 0);
    VEC_PUSH(&types->labels, {0});
}

void types_free(struct types *types)
{
    VEC_FOREACH (type, &types->all) {
        free((*type)->name);
        free((*type)->full_name);
        free((*type)->fields.items);
        free(*type);
    }
    VEC_FOREACH (condition, &types->conditions) {
        free((*condition)->values.items);
        free(*condition);
    }
    catalog_free(&types->catalog);
    free(types->all.items);
    intmap_clear(&types->by_die);
    intern_free(&types->keys);
    free(types->by_key.items);
    VEC_FOREACH (label, &types->labels)
        free(label->path);
    intern_free(&types->label_keys);
    free(types->labels.items);
    free(types->conditions.items);
}

struct type *types_new(struct types *types, char *name, uint64_t bytes)
{
    struct type *type = xzalloc(sizeof(*type));
    type->name = name;
    type->bytes = bytes < MAX_BYTES ? bytes : 0;
    return VEC_PUSH(&types->all, type);
}

static bool is_pointer_tag(int tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

bool types_is_pointer(const struct type *type)
{
    Dwarf_Die die = type->die;
    return die.addr && is_pointer_tag(dwarf_tag(&die));
}

// Leaves the last typedef's name, which is all that `typedef struct {...} name` has.
static bool peel(Dwarf_Die *die, const char **ret_alias)
{
    for (int i = 0; i < 4 * MAX_DEPTH; i++) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_typedef)
            *ret_alias = dwarf_diename(die);
        else if (dwarf_hasattr(die, DW_AT_signature))
            return die_follow(die, DW_AT_signature, die);
        else if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
                 tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type)
            return tag != DW_TAG_invalid && tag != DW_TAG_subroutine_type &&
                   tag != DW_TAG_unspecified_type;
        if (!die_follow(die, DW_AT_type, die))
            return false;
    }
    return false;
}

// clang leaves std::string to the debug information of the library, which is seldom installed.
static uint64_t class_bytes(Dwarf_Die *die, const char *name)
{
    if (!dwarf_hasattr(die, DW_AT_declaration) || !name)
        return die_number(die, DW_AT_byte_size, 0);
    if (text_starts_with(name, "std::__cxx11::basic_string<"))
        return 32;
    return text_starts_with(name, "std::__1::basic_string<") ? 24 : 0;
}

static struct type *make_class(struct types *types, Dwarf_Die *die, const char *alias)
{
    AUTO(freep) char *name = catalog_name(&types->catalog, die);
    if (name && dwarf_hasattr(die, DW_AT_declaration))
        catalog_find(&types->catalog, name, die);
    uint64_t bytes = class_bytes(die, name);
    const char *shown = name ?: alias;
    AUTO(freep)
    char *key = xasprintf("%s %zu %zu", shown ?: "", (size_t)bytes,
                          (size_t)die_number(die, DW_AT_decl_line, 0));
    uint32_t id = shown ? intern_add(&types->keys, key, strlen(key)) : INTERN_NONE;
    if (id < types->by_key.count)
        return types->by_key.items[id];

    struct type *type = types_new(types, spelling_shorten(shown ?: "unnamed struct"), bytes);
    type->die = *die;
    type->full_name = TAKE(name);
    return shown ? VEC_PUSH(&types->by_key, type) : type;
}

static uint64_t array_length(Dwarf_Die *array)
{
    uint64_t length = 1;
    DIE_FOREACH (range, array) {
        uint64_t count =
            die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
        if (__builtin_mul_overflow(length, count, &length))
            return 0;
    }
    return length;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static struct type *find_type(struct types *types, Dwarf_Die die, int depth)
{
    const char *alias = NULL;
    uint64_t place = (uintptr_t)die.addr;
    struct type **known = intmap_find(&types->by_die, place), *type;
    if (known)
        return *known;
    if (depth > MAX_DEPTH || !peel(&die, &alias))
        return NULL;

    int tag = dwarf_tag(&die);
    const char *name = dwarf_diename(&die);
    Dwarf_Die inner_die;
    struct type *inner = (is_pointer_tag(tag) || tag == DW_TAG_array_type) &&
                                 die_follow(&die, DW_AT_type, &inner_die)
                             ? find_type(types, inner_die, depth + 1)
                             : NULL;
    uint64_t bytes = die_number(&die, DW_AT_byte_size, 0);
    if (die_is_class(&die)) {
        type = make_class(types, &die, alias);
    } else if (is_pointer_tag(tag)) {
        type = types_new(
            types, name ? spelling_shorten(name) : xasprintf("%s *", inner ? inner->name : "void"),
            sizeof(uint64_t));
    } else if (tag == DW_TAG_array_type && inner) {
        bool is_absurd = __builtin_mul_overflow(inner->bytes, array_length(&die), &bytes);
        type = types_new(types, xasprintf("%s[]", inner->name), is_absurd ? 0 : bytes);
    } else {
        type = types_new(types, spelling_shorten(name ?: alias ?: "unnamed type"), bytes);
    }
    if (!type->die.addr)
        type->die = die;
    return *(struct type **)intmap_insert(&types->by_die, place, NULL) = type;
}

struct type *types_of(struct types *types, Dwarf_Die *die)
{
    return find_type(types, *die, 0);
}

struct type *types_within(struct types *types, Dwarf_Die *die)
{
    Dwarf_Die inner;
    return die_follow(die, DW_AT_type, &inner) ? types_of(types, &inner) : NULL;
}

struct type *types_named(struct types *types, const char *name)
{
    Dwarf_Die die;
    return catalog_find(&types->catalog, name, &die) ? types_of(types, &die) : NULL;
}

bool types_member_offset(Dwarf_Die *die, uint64_t *ret)
{
    int tag = dwarf_tag(die);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_bit_size))
        return false;
    *ret = dwarf_hasattr(die, DW_AT_data_member_location)
               ? die_number(die, DW_AT_data_member_location, MAX_BYTES)
               : 0;
    return *ret < MAX_BYTES;
}

struct type *types_argument(struct types *types, struct type *type, unsigned index)
{
    DIE_FOREACH (child, &type->die) {
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter && !index--)
            return types_within(types, &child);
    }
    return NULL;
}

struct member_search {
    struct types *types;
    const char *name;
    int left;
};

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool search_members(struct member_search *search, Dwarf_Die *parent, int depth,
                           struct types_member *ret)
{
    uint64_t offset;
    DIE_FOREACH (child, parent) {
        if (types_member_offset(&child, &offset) &&
            strcmp(dwarf_diename(&child) ?: "", search->name) == 0) {
            *ret = (struct types_member){offset, types_within(search->types, &child)};
            return true;
        }
    }
    DIE_FOREACH (child, parent) {
        int tag = dwarf_tag(&child);
        bool is_variant = tag == DW_TAG_variant_part || tag == DW_TAG_variant;
        offset = 0;
        struct type *inner =
            types_member_offset(&child, &offset) ? types_within(search->types, &child) : NULL;
        if ((is_variant || inner) && depth < MAX_DEPTH && search->left-- > 0 &&
            search_members(search, inner ? &inner->die : &child, depth + 1, ret)) {
            ret->offset += offset;
            return true;
        }
    }
    return false;
}

bool types_find_member(struct types *types, struct type *type, const char *name,
                       struct types_member *ret)
{
    return search_members(&(struct member_search){types, name, MAX_SEARCHED}, &type->die, 0, ret);
}
