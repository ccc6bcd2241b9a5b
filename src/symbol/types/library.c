#include "symbol/types/library.h"

#include "base/text.h"
#include "symbol/types/spelling.h"

#define NONE FIELD_NO_PART

// Members are found by name, since they move from one release to the next. Nodes do not, and the
// compilers often leave them undescribed.
static const struct form {
    const char *name;
    enum field_role role;
    unsigned element; // among its template's arguments
    const char *head, *size, *more[2];
    uint32_t links[2], header;
} forms[] = {
    // libstdc++. After `_M_start` in a deque come its first and last places, and its node.
    {"vector<", FIELD_VECTOR, 0, "_M_start", .more = {"_M_finish"}},
    {"list<", FIELD_NODES, 0, "_M_next", "_M_size", .links = {0, NONE}, .header = 16},
    {"forward_list<", FIELD_NODES, 0, "_M_next", .links = {0, NONE}, .header = 8},
    {"_Rb_tree<", FIELD_NODES, 1, "_M_parent", "_M_node_count", .links = {16, 24}, .header = 32},
    {"_Hashtable<",
     FIELD_NODES,
     1,
     "_M_before_begin",
     "_M_element_count",
     {"_M_buckets"},
     .links = {0, NONE},
     .header = 8},
    {"deque<", FIELD_DEQUE, 0, "_M_map", .more = {"_M_start", "_M_finish"}},

    // libc++, before and after release 20.
    {"vector<", FIELD_VECTOR, 0, "__begin_", .more = {"__end_"}},
    {"list<", FIELD_NODES, 0, "__next_", "__size_alloc_|__size_", .links = {8, NONE}, .header = 16},
    {"forward_list<", FIELD_NODES, 0, "__before_begin_", .links = {0, NONE}, .header = 8},
    {"__tree<", FIELD_NODES, 0, "__pair1_|__end_node_", "__pair3_|__size_", .links = {0, 8},
     .header = 32},
    {"__hash_table<",
     FIELD_NODES,
     0,
     "__p1_|__first_node_",
     "__p2_|__size_",
     {"__bucket_list_"},
     .links = {0, NONE},
     .header = 16},
    {"deque<", FIELD_DEQUE, 0, "__map_", "__size_", .more = {"__start_"}},

    // Rust.
    {"Vec<", FIELD_VECTOR, 0, "pointer", .size = "len"},
    {"Box<[", FIELD_VECTOR, NONE, "data_ptr", .size = "length"},
    {"VecDeque<", FIELD_RING, 0, "pointer", "len", .more = {"head", "cap"}},
    {"RawTable<", FIELD_SWISS_TABLE, 0, "ctrl", "items", .more = {"bucket_mask"}},
    {"BTreeMap<", FIELD_BTREE, 0, "node", "length", .more = {"height"}},
};

static const char *bare_name(const struct type *type)
{
    Dwarf_Die die = type->die;
    const char *own = die.addr ? dwarf_diename(&die) : NULL;
    if (!own || !spelling_in_library(type->full_name ?: own))
        return NULL;
    return spelling_in_library(own) ?: own;
}

bool library_is(const struct type *type, const char *name)
{
    const char *bare = bare_name(type);
    return bare && text_starts_with(bare, name);
}

// Rust's tuples and wide pointers are structs too.
bool library_has(const struct type *type)
{
    return bare_name(type) || (type->full_name && strchr("(&*", *type->full_name) &&
                               !text_starts_with(type->full_name, "(anonymous namespace)"));
}

static bool is_any(const struct type *type, const char *const *names)
{
    while (*names && !library_is(type, *names))
        names++;
    return *names != NULL;
}

enum field_hold library_hold(const struct type *type)
{
    static const char *const owners[] = {"unique_ptr<", "shared_ptr<", "Box<", "Rc<", "Arc<", NULL};
    static const char *const borrowers[] = {"weak_ptr<", "Weak<", "basic_string_view<", "span<",
                                            NULL};
    const char *bare = bare_name(type);
    if (is_any(type, owners))
        return FIELD_OWNS;
    return is_any(type, borrowers) || (bare && memmem(bare, strcspn(bare, "<"), "iterator", 8))
               ? FIELD_BORROWS
               : FIELD_PLAIN;
}

bool library_is_facade(const struct type *type)
{
    static const char *const facades[] = {"map<",       "multimap<", "set<",      "multiset<",
                                          "unordered_", "queue<",    "stack<",    "priority_queue<",
                                          "HashMap<",   "HashSet<",  "BTreeSet<", "BinaryHeap<",
                                          NULL};
    return is_any(type, facades);
}

// @names has a bar between those that the member has had.
static bool find_part(struct types *types, struct type *type, const char *names, uint32_t *ret,
                      struct type **ret_type)
{
    *ret = NONE;
    for (const char *rest = names; rest && *rest;) {
        AUTO(freep) char *name = xstrndup(rest, strcspn(rest, "|"));
        struct types_member member;
        if (types_find_member(types, type, name, &member) && member.offset <= type->bytes) {
            *ret = (uint32_t)member.offset;
            *ret_type = member.type;
            return true;
        }
        rest += strlen(name) + (rest[strlen(name)] == '|');
    }
    return !names;
}

// A leaf has arrays of keys and of values. Any other node has its children behind that.
static bool find_leaf(struct types *types, struct type *map, struct type *node, struct field *field)
{
    struct field_parts *parts = &field->parts;
    struct types_member pointer;
    struct type *unused,
        *leaf = node && types_find_member(types, node, "pointer", &pointer) && pointer.type
                    ? types_within(types, &pointer.type->die)
                    : NULL;
    parts->values = types_argument(types, map, 1);
    if (!leaf || !parts->values || leaf->bytes >= NONE)
        return false;
    parts->links[0] = (uint32_t)leaf->bytes;
    return find_part(types, leaf, "keys", &parts->header, &unused) &&
           find_part(types, leaf, "vals", &parts->values_at, &unused) &&
           find_part(types, leaf, "len", &parts->count_at, &unused);
}

static bool fits_form(struct types *types, struct type *type, const struct form *form,
                      struct field *field)
{
    struct field_parts *parts = &field->parts;
    struct type *head = NULL, *unused;
    *parts =
        (struct field_parts){.links = {form->links[0], form->links[1]}, .header = form->header};
    if (!library_is(type, form->name) || !find_part(types, type, form->head, &parts->head, &head) ||
        !find_part(types, type, form->size, &parts->size, &unused) ||
        !find_part(types, type, form->more[0], &parts->more[0], &unused) ||
        !find_part(types, type, form->more[1], &parts->more[1], &unused) || !head)
        return false;
    field->role = form->role;
    field->type = form->element == NONE ? types_within(types, &head->die)
                                        : types_argument(types, type, form->element);
    if (!field->type || (form->role == FIELD_VECTOR && !form->size && !types_is_pointer(head)))
        return false;
    if (form->role == FIELD_BTREE)
        return find_leaf(types, type, head, field);
    return form->role == FIELD_NODES || field->type->bytes;
}

bool library_find_container(struct types *types, struct type *type, struct field *field)
{
    for (size_t i = 0; bare_name(type) && type->bytes < NONE && i < ARRAY_SIZE(forms); i++) {
        if (fits_form(types, type, &forms[i], field))
            return true;
    }
    return false;
}

struct type *library_find_counted(struct types *types, const char *name, uint64_t *ret_header)
{
    const char *bare = spelling_in_library(name);
    if (bare && text_starts_with(bare, "_Sp_counted_ptr_inplace<"))
        *ret_header = 16;
    else if (bare && text_starts_with(bare, "__shared_ptr_emplace<"))
        *ret_header = 24;
    else
        return NULL;
    AUTO(freep) char *argument = spelling_first_argument(name);
    AUTO(freep) char *plain = text_copy_without(argument, " const");
    return types_named(types, plain);
}

const char *library_block_name(struct types *types, struct type *type)
{
    static const char *const counts[] = {"RcBox<", "RcInner<", "ArcInner<", NULL};
    struct type *inner = is_any(type, counts) ? types_argument(types, type, 0) : NULL;
    return (inner ?: type)->name;
}
