#include "symbol/types/layout.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbol/types/library.h"

#define MAX_DEPTH 48
#define MAX_STEPS 100000 // for one type
#define WORD sizeof(uint64_t)

/** How a part of a type was come to. */
struct context {
    struct types *types;
    struct type *whole; // which gets the fields
    int *steps_left;
    int depth;
    uint64_t offset;
    const char *path;          // "Server::stats.names"; may be NULL
    const struct type *facade; // may be NULL
    enum field_hold hold;
    bool may_be_unset, is_last;
    const struct field_condition *condition;
};

// NOLINTBEGIN(misc-no-recursion): bounded by MAX_DEPTH
static void add_type(struct context context, struct type *type);

static uint32_t add_label(const struct context *context, const char *container, const char *element)
{
    struct types *types = context->types;
    AUTO(freep) char *key = xasprintf("%s %s", context->path ?: "", container ?: "");
    uint32_t id = intern_add(&types->label_keys, key, strlen(key));
    if (id == types->labels.count)
        VEC_PUSH(&types->labels,
                 {context->path ? text_sanitize(context->path) : NULL, container, element});
    return id;
}

static void add_field(const struct context *context, struct field field)
{
    field.offset += context->offset;
    field.may_be_unset = context->may_be_unset;
    field.condition = context->condition;
    if (!field.label && context->path)
        field.label = add_label(context, NULL, NULL);

    // Option<Box<T>> and its like are told apart by the pointer itself.
    if (field.condition && field.condition->is_negated && field.role <= FIELD_TEXT &&
        field.condition->offset == field.offset)
        field.condition = field.condition->outer;
    VEC_PUSH(&context->whole->fields, field);
}

static struct field_condition *add_condition(struct context *context, uint64_t offset,
                                             uint64_t mask)
{
    struct field_condition *condition = xzalloc(sizeof(*condition));
    *condition =
        (struct field_condition){context->offset + offset, mask, .outer = context->condition};
    context->condition = condition;
    return VEC_PUSH(&context->types->conditions, condition);
}

// libstdc++'s has its pointer first. libc++'s has it last, and only if the lowest bit is set.
static void add_string(struct context context, const struct type *type)
{
    if (type->bytes != 3 * WORD) {
        add_field(&context, (struct field){FIELD_TEXT, .bytes = WORD});
        add_field(&context,
                  (struct field){FIELD_NOTHING, .offset = WORD, .bytes = type->bytes - WORD});
        return;
    }
    struct context as_long = context;
    struct field_condition *is_long = add_condition(&as_long, 0, 1),
                           *is_short = add_condition(&context, 0, 1);
    VEC_PUSH(&is_long->values, 1);
    VEC_PUSH(&is_short->values, 0);
    add_field(&as_long, (struct field){FIELD_TEXT, .offset = 2 * WORD, .bytes = WORD});
    add_field(&context, (struct field){FIELD_NOTHING, .bytes = type->bytes});
}

// A map is said to hold its values.
static const char *name_element(struct types *types, const struct type *shown,
                                const struct field *field)
{
    struct types_member member;
    if (field->role == FIELD_BTREE)
        return (library_is(shown, "BTreeSet<") ? field->type : field->parts.values)->name;
    const char *name = library_is(shown, "HashMap<")                              ? "__1"
                       : library_is(shown, "HashSet<")                            ? "__0"
                       : memmem(shown->name, strcspn(shown->name, "<"), "map", 3) ? "second"
                                                                                  : NULL;
    return name && types_find_member(types, field->type, name, &member) && member.type
               ? member.type->name
               : field->type->name;
}

static void add_container(const struct context *context, const struct type *type,
                          struct field field)
{
    const struct type *shown = context->facade ?: type;
    field.label = add_label(context, shown->name, name_element(context->types, shown, &field));
    field.bytes = type->bytes;
    add_field(context, field);
}

static void add_array(struct context context, struct type *type)
{
    struct type *element = types_within(context.types, &type->die);
    if (!element || !element->bytes)
        return;
    bool is_flexible = context.is_last && context.offset && type->bytes <= element->bytes;
    context.whole->is_flexible |= is_flexible;

    // The elements are named after the array, so they are laid out afresh.
    struct type *own = types_new(context.types, xstrdup(element->name), element->bytes);
    AUTO(freep) char *path = context.path ? xasprintf("%s[]", context.path) : NULL;
    own->is_laid_out = true;
    add_type((struct context){context.types, own, context.steps_left, context.depth, .path = path,
                              .hold = context.hold, .may_be_unset = context.may_be_unset},
             element);
    context.whole->alignment = MAX(context.whole->alignment, own->alignment);
    if (own->fields.count)
        add_field(&context, (struct field){FIELD_ARRAY, .bytes = type->bytes, .type = own,
                                           .is_flexible = is_flexible});
}

// The two ends of a list, or the two links of a node, hold the same blocks.
static bool are_ends(const char *one, const char *other)
{
    static const char *const pairs[][2] = {
        {"head", "tail"}, {"first", "last"}, {"next", "prev"}, {"begin", "end"}, {"start", "end"}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs) * 2; i++) {
        const char *a = pairs[i / 2][i % 2], *b = pairs[i / 2][1 - i % 2];
        const char *in_one = strstr(one, a);
        if (in_one && strncmp(one, other, (size_t)(in_one - one)) == 0 &&
            text_starts_with(other + (in_one - one), b) &&
            strcmp(in_one + strlen(a), other + (in_one - one) + strlen(b)) == 0)
            return true;
    }
    return false;
}

struct member {
    uint64_t offset;
    struct type *type;
    const char *name; // NULL for a base class, or if it has none
};

typedef VEC(struct member) member_list;

static void list_members(struct types *types, Dwarf_Die *parent, member_list *members)
{
    DIE_FOREACH (child, parent) {
        struct member member = {0};
        if (!types_member_offset(&child, &member.offset) ||
            !(member.type = types_within(types, &child)))
            continue;
        member.name = dwarf_diename(&child);
        const struct member *before = members->count ? &members->items[members->count - 1] : NULL;
        if (member.name && before && before->name && types_is_pointer(member.type) &&
            types_is_pointer(before->type) && are_ends(before->name, member.name))
            member.name = before->name;
        VEC_PUSH(members, member);
    }
}

static void add_members(struct context context, const struct type *type, Dwarf_Die *parent)
{
    AUTO(vec_freep) member_list members = {0};
    list_members(context.types, parent, &members);
    bool is_silent = library_has(type) || (context.path && members.count == 2 &&
                                           members.items[0].name == members.items[1].name);
    VEC_FOREACH (member, &members) {
        struct context inner = context;
        AUTO(freep) char *path = NULL;
        if (member->name && !is_silent)
            path = context.path ? xasprintf("%s.%s", context.path, member->name)
                                : xasprintf("%s::%s", type->name, member->name);
        inner.path = path ?: context.path;
        inner.offset += member->offset;
        inner.is_last &= member == &members.items[members.count - 1];
        if (member->offset <= type->bytes && member->type->bytes <= type->bytes - member->offset)
            add_type(inner, member->type);
    }
}

// Which member of a union is set cannot be told. But if only one has pointers, any pointer is its.
static void add_union(struct context context, struct type *type)
{
    AUTO(vec_freep) member_list members = {0};
    list_members(context.types, &type->die, &members);
    size_t first = context.whole->fields.count, with_pointers = 0;
    VEC_FOREACH (member, &members) {
        struct context inner = context;
        size_t before = context.whole->fields.count;
        inner.may_be_unset |= !library_is(type, "MaybeUninit<");
        inner.is_last = false;
        if (member->type->bytes <= type->bytes)
            add_type(inner, member->type);
        with_pointers += context.whole->fields.count > before;
    }

    // Rust's LazyLock has its value, or until then a function.
    if (with_pointers > 1 && !library_is(type, "Data<")) {
        context.whole->fields.count = first;
        add_field(&context, (struct field){FIELD_UNKNOWN, .bytes = type->bytes});
    }
}

// A Rust enum: one variant for each value of a tag, and at most one for all other values.
static void add_variants(struct context context, const struct type *type, Dwarf_Die *part)
{
    Dwarf_Die tag;
    uint64_t offset = 0;
    const struct type *tag_type =
        die_follow(part, DW_AT_discr, &tag) && types_member_offset(&tag, &offset)
            ? types_within(context.types, &tag)
            : NULL;
    uint64_t mask =
        tag_type && tag_type->bytes < WORD ? (1ULL << 8 * tag_type->bytes) - 1 : UINT64_MAX;
    context.is_last = false;
    DIE_FOREACH (variant, part) {
        if (dwarf_tag(&variant) != DW_TAG_variant || --*context.steps_left < 0)
            continue;
        struct context inner = context;
        struct field_condition *condition = tag_type ? add_condition(&inner, offset, mask) : NULL;
        if (condition && dwarf_hasattr(&variant, DW_AT_discr_value)) {
            VEC_PUSH(&condition->values, die_number(&variant, DW_AT_discr_value, 0) & mask);
        } else if (condition) {
            condition->is_negated = true;
            DIE_FOREACH (other, part) {
                if (dwarf_hasattr(&other, DW_AT_discr_value))
                    VEC_PUSH(&condition->values, die_number(&other, DW_AT_discr_value, 0) & mask);
            }
        }
        add_members(inner, type, &variant);
    }
}

static void add_class(struct context context, struct type *type)
{
    struct field field = {0};
    struct types_member text;
    if (library_is(type, "basic_string<") && type->bytes >= WORD) {
        add_string(context, type);
    } else if ((library_is(type, "String") || library_is(type, "Box<str")) &&
               (types_find_member(context.types, type, "pointer", &text) ||
                types_find_member(context.types, type, "data_ptr", &text))) {
        add_field(&context, (struct field){FIELD_TEXT, .offset = text.offset, .bytes = WORD});
    } else if (library_find_container(context.types, type, &field)) {
        add_container(&context, type, field);
    } else if (dwarf_tag(&type->die) == DW_TAG_union_type) {
        add_union(context, type);
    } else {
        context.hold = context.hold ?: library_hold(type);
        context.facade = context.facade ?: library_is_facade(type) ? type : NULL;
        add_members(context, type, &type->die);
        DIE_FOREACH (child, &type->die) {
            if (dwarf_tag(&child) == DW_TAG_variant_part)
                add_variants(context, type, &child);
        }
    }
}

static void add_type(struct context context, struct type *type)
{
    if (++context.depth > MAX_DEPTH || --*context.steps_left < 0)
        return;
    int tag = dwarf_tag(&type->die);
    uint64_t alignment =
        die_number(&type->die, DW_AT_alignment, tag == DW_TAG_base_type ? type->bytes : 0);
    if (alignment > WORD && alignment <= MIN_PAGE_BYTES)
        context.whole->alignment = MAX(context.whole->alignment, alignment);

    if (types_is_pointer(type))
        add_field(&context,
                  (struct field){FIELD_POINTER, context.hold ?: library_hold(type), .bytes = WORD,
                                 .type = types_within(context.types, &type->die)});
    else if (tag == DW_TAG_array_type)
        add_array(context, type);
    else if (die_is_class(&type->die))
        add_class(context, type);
}
// NOLINTEND(misc-no-recursion)

struct type *layout_of(struct types *types, struct type *type)
{
    int steps_left = MAX_STEPS;
    if (!type->is_laid_out)
        add_type((struct context){types, type, &steps_left, .is_last = true}, type);
    type->is_laid_out = true;
    return type;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool has_at(struct types *types, Dwarf_Die *host, const struct type *link, uint64_t offset,
                   int depth)
{
    DIE_FOREACH (child, host) {
        uint64_t start;
        struct type *type = types_member_offset(&child, &start) && start <= offset
                                ? types_within(types, &child)
                                : NULL;
        if (type && offset - start < type->bytes)
            return type == link ? start == offset
                                : depth < MAX_DEPTH &&
                                      has_at(types, &type->die, link, offset - start, depth + 1);
    }
    return false;
}

bool layout_has_part(struct types *types, struct type *host, const struct type *part,
                     uint64_t offset)
{
    return has_at(types, &host->die, part, offset, 0);
}

struct type *layout_find_host(struct types *types, struct type *link, uint64_t offset,
                              struct range bytes)
{
    struct type *found = NULL;
    VEC_FOREACH (die, &types->catalog.classes) {
        uint64_t size = die_number(die, DW_AT_byte_size, 0);
        if (size < bytes.start || size >= bytes.end || !has_at(types, die, link, offset, 0))
            continue;
        if (found)
            return NULL;
        found = types_of(types, die);
    }
    return found;
}
