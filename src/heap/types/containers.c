#include "heap/types/containers.h"

#include "symbol/types/layout.h"

#define WORD sizeof(uint64_t)
#define BTREE_CAPACITY 11
#define MAX_BTREE_HEIGHT 32

struct walk {
    struct claims *claims;
    const struct container *container;
    const struct field_parts *parts;
    struct type *element;
    struct graph *graph;
    uint32_t first; // block
};

static uint64_t word_at(const struct walk *walk, uint64_t offset)
{
    return reader_word(walk->claims->reader, walk->container->addr + offset);
}

static struct range range_of(const struct walk *walk, uint32_t block)
{
    return heap_block(walk->graph->heap, block);
}

static struct kind *kind_of(const struct walk *walk, uint32_t block)
{
    return &walk->graph->kinds->of_blocks[block];
}

// Whether @edge leads to the start of a block that can be this container's.
static bool can_take(const struct walk *walk, const struct graph_edge *edge, uint64_t least_bytes)
{
    return edge && edge->strength != GRAPH_DEAD && (edge->is_typed || !edge->into) &&
           edge->target != walk->container->home && !kind_of(walk, edge->target)->is_owned &&
           heap_block_bytes(walk->graph->heap, edge->target) >= least_bytes;
}

static void take(const struct walk *walk, struct graph_edge *edge, uint32_t kind)
{
    const struct container *container = walk->container;
    bool is_entry = edge == container->head || edge == container->table;
    claims_name(walk->claims, edge->target, kind);
    claims_set(walk->claims, edge, GRAPH_OWNING,
               is_entry ? claims_member(walk->claims, container->field->label, true)
                        : GRAPH_INTERNAL);
}

static void take_part(const struct walk *walk, struct graph_edge *edge)
{
    take(walk, edge, claims_part_kind(walk->claims, walk->container->field->label));
}

// A link that the walk does not need holds a block only if the walk has missed it.
static void pass_over(const struct walk *walk, struct graph_edge *edge)
{
    if (edge->strength != GRAPH_DEAD)
        claims_set(walk->claims, edge, GRAPH_STALE, GRAPH_INTERNAL);
}

static void claim(const struct walk *walk, uint32_t block, struct type *type, uint64_t offset,
                  uint64_t count)
{
    claims_add(walk->claims, (struct claim){type, block, (uint32_t)MIN(count, UINT32_MAX), offset,
                                            walk->container->is_sure, false});
}

static void count(const struct walk *walk, uint32_t block, uint64_t elements)
{
    if (elements == 1)
        kind_of(walk, block)->is_element = true;
    else if (elements)
        VEC_PUSH(&walk->graph->counts, {block, (uint32_t)MIN(elements, UINT32_MAX)});
}

static void check_size(const struct walk *walk, uint64_t elements)
{
    if (walk->parts->size != FIELD_NO_PART && word_at(walk, walk->parts->size) != elements)
        kind_of(walk, walk->first)->is_in_doubt = true;
}

// An element is built in its place before it is counted, by a thread that points at that place. And
// a vector of bytes may have anything built in it.
static bool is_unused(const struct walk *walk, uint64_t start, uint64_t end)
{
    return walk->container->is_sure &&
           layout_of(walk->claims->types, walk->element)->fields.count &&
           !range_list_overlap(walk->claims->in_hand, (struct range){start, end});
}

// Drops the pointers at the offsets from @start to @end.
static void drop(const struct walk *walk, uint32_t block, uint64_t start, uint64_t end)
{
    uint64_t addr = range_of(walk, block).start;
    end = MIN(end, heap_block_bytes(walk->graph->heap, block));
    GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, block)) {
        if (offset >= start && offset < end)
            claims_drop(walk->claims, edge, addr + offset,
                        is_unused(walk, addr + start, addr + end));
    }
}

// The elements from @first on are in use, and go round to the start if need be.
static void take_array(const struct walk *walk, struct graph_edge *edge, uint64_t first,
                       uint64_t elements, uint64_t capacity)
{
    uint64_t bytes = walk->element->bytes, straight = MIN(elements, capacity - first);
    take(walk, edge, claims_kind(walk->claims, walk->element, CLAIMS_MANY));
    count(walk, edge->target, elements);
    drop(walk, edge->target, (elements - straight) * bytes, first * bytes);
    drop(walk, edge->target, (first + straight) * bytes, UINT64_MAX);
    claim(walk, edge->target, walk->element, first * bytes, straight);
    claim(walk, edge->target, walk->element, 0, elements - straight);
}

static bool follow_vector(const struct walk *walk)
{
    const struct field_parts *parts = walk->parts;
    struct graph_edge *head = walk->container->head;
    if (!can_take(walk, head, walk->element->bytes))
        return false;
    uint64_t bytes = walk->element->bytes,
             room = heap_block_bytes(walk->graph->heap, head->target) / bytes;
    bool has_end = parts->size == FIELD_NO_PART,
         is_ring = walk->container->field->role == FIELD_RING;
    uint64_t used = has_end ? word_at(walk, parts->more[0]) - word_at(walk, parts->head) : 0;
    uint64_t elements = has_end ? used / bytes : word_at(walk, parts->size);
    uint64_t first = is_ring ? word_at(walk, parts->more[0]) : 0;
    uint64_t capacity = is_ring ? word_at(walk, parts->more[1]) : room;
    if (used % bytes || elements > capacity || capacity > room || first > capacity) {
        take(walk, head, claims_kind(walk->claims, walk->element, CLAIMS_MANY));
        kind_of(walk, head->target)->is_in_doubt = true;
    } else {
        take_array(walk, head, first, elements, capacity);
    }
    return true;
}

// One list runs through all of a hash table's nodes, but it is quicker to enter it at every bucket.
// The number of those follows the pointer to them.
static void follow_buckets(struct walk *walk, uint64_t node_bytes, index_list *nodes)
{
    uint64_t buckets = word_at(walk, walk->parts->more[0] + WORD);
    walk->first = walk->container->table->target;
    take_part(walk, walk->container->table);
    GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, walk->first)) {
        if (offset / WORD < buckets && can_take(walk, edge, node_bytes)) {
            take_part(walk, edge);
            VEC_PUSH(nodes, edge->target);
        } else {
            pass_over(walk, edge);
        }
    }
}

static bool follow_nodes(struct walk *walk)
{
    const struct field_parts *parts = walk->parts;
    struct graph_edge *head = walk->container->head, *table = walk->container->table;
    uint64_t alignment = MAX(layout_of(walk->claims->types, walk->element)->alignment, WORD);
    uint64_t start = ALIGN_UP(parts->header, alignment), elements = 0;

    // libc++ puts a small element into the padding of a tree's node.
    uint64_t least_bytes = start + walk->element->bytes - WORD / 2;
    if (head && !can_take(walk, head, least_bytes))
        return false;
    bool has_table = can_take(walk, table, 0);
    if (!head && !has_table)
        return false;

    AUTO(vec_freep) index_list nodes = {0};
    if (head) {
        take_part(walk, head);
        VEC_PUSH(&nodes, head->target);
    }
    if (has_table)
        follow_buckets(walk, least_bytes, &nodes);
    for (; elements < nodes.count; elements++) {
        uint32_t node = nodes.items[elements];
        struct graph_edges ahead =
            graph_look_ahead(walk->graph, &nodes.items[elements], nodes.count - elements);
        for (const struct graph_edge *edge = ahead.first; edge != ahead.end; edge++) {
            __builtin_prefetch(kind_of(walk, edge->target));
            __builtin_prefetch(&walk->graph->heap->blocks.items[edge->target]);
        }
        GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, node)) {
            if (offset >= start)
                break;
            if ((offset == parts->links[0] || offset == parts->links[1]) &&
                can_take(walk, edge, least_bytes)) {
                take_part(walk, edge);
                VEC_PUSH(&nodes, edge->target);
            } else {
                pass_over(walk, edge);
            }
        }
        count(walk, node, 1);
        claim(walk, node, walk->element, start, 1);
    }
    check_size(walk, elements);
    return true;
}

/** A deque is a table of arrays. */
struct deque {
    struct range slots;       // of the table, that are in use
    uint64_t per_array;       // elements
    uint64_t first, elements; // counted from the start of the first array
};

static struct deque read_deque(const struct walk *walk)
{
    const struct field_parts *parts = walk->parts;
    uint64_t bytes = walk->element->bytes;
    if (parts->size != FIELD_NO_PART)
        return (struct deque){
            {word_at(walk, parts->head + WORD), word_at(walk, parts->head + 2 * WORD)},
            bytes < 256 ? 4096 / bytes : 16,
            word_at(walk, parts->more[0]),
            word_at(walk, parts->size)};

    // Each end is a place, the start of its array, the end of that, and its slot.
    uint64_t slots[2], places[2], per_array = bytes < 512 ? 512 / bytes : 1;
    for (size_t i = 0; i < 2; i++) {
        places[i] = (word_at(walk, parts->more[i]) - word_at(walk, parts->more[i] + WORD)) / bytes;
        slots[i] = word_at(walk, parts->more[i] + 3 * WORD);
    }
    return (struct deque){{slots[0], slots[1] + WORD},
                          per_array,
                          places[0],
                          (slots[1] - slots[0]) / WORD * per_array + places[1] - places[0]};
}

static bool follow_deque(const struct walk *walk)
{
    struct graph_edge *head = walk->container->head;
    if (!can_take(walk, head, 0))
        return false;
    struct deque deque = read_deque(walk);
    struct range table = range_of(walk, head->target);
    bool is_sound = deque.slots.start >= table.start && deque.slots.start <= deque.slots.end &&
                    deque.slots.end <= table.end;
    uint64_t elements = 0;
    take_part(walk, head);
    GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, head->target)) {
        uint64_t slot = table.start + offset;
        if (!is_sound || slot < deque.slots.start || slot >= deque.slots.end ||
            !can_take(walk, edge, deque.per_array * walk->element->bytes)) {
            pass_over(walk, edge);
            continue;
        }
        uint64_t before = (slot - deque.slots.start) / WORD * deque.per_array;
        uint64_t start = MIN(MAX(deque.first, before), before + deque.per_array);
        uint64_t end = MAX(MIN(deque.first + deque.elements, before + deque.per_array), start);
        take_array(walk, edge, start - before, end - start, deque.per_array);
        elements += end - start;
    }
    kind_of(walk, head->target)->is_in_doubt = !is_sound || elements != deque.elements;
    return true;
}

static bool is_full(const struct walk *walk, uint64_t control_addr)
{
    return *(const uint8_t *)reader_at(walk->claims->far, control_addr, 1) < 0x80;
}

// The pointer is to a control byte for each bucket. The buckets lie before those, last first.
static bool follow_swiss_table(const struct walk *walk)
{
    struct graph_edge *head = walk->container->head;
    if (!head || kind_of(walk, head->target)->is_owned)
        return false;
    struct range block = range_of(walk, head->target);
    uint64_t controls = word_at(walk, walk->parts->head), bytes = walk->element->bytes;
    uint64_t buckets = word_at(walk, walk->parts->more[0]) + 1, elements = 0;
    if (controls < block.start || controls > block.end || buckets & (buckets - 1) ||
        buckets > block.end - controls || buckets > (controls - block.start) / bytes)
        return false;
    take_part(walk, head);
    for (uint64_t i = 0; i < buckets; i++)
        elements += is_full(walk, controls + i);
    count(walk, head->target, elements);
    check_size(walk, elements);

    // The buckets are in the opposite order, which a reader is slow at.
    AUTO(freep) uint8_t *states = NULL;
    uint64_t start = controls - buckets * bytes;
    bool is_sure = !kind_of(walk, head->target)->is_in_doubt && is_unused(walk, start, controls);
    GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, head->target)) {
        uint64_t addr = block.start + offset;
        if (!states)
            image_read(walk->graph->heap->image, controls, states = xzalloc(buckets), buckets);
        if (addr < start || addr >= controls || states[(controls - 1 - addr) / bytes] >= 0x80)
            claims_drop(walk->claims, edge, addr, is_sure);
    }
    claim(walk, head->target, walk->element, start - block.start, buckets);
    return true;
}

struct btree_node {
    uint32_t block, height;
};

static bool follow_btree(const struct walk *walk)
{
    const struct field_parts *parts = walk->parts;
    struct graph_edge *head = walk->container->head;
    uint64_t leaf_bytes = parts->links[0], height = word_at(walk, parts->more[0]), elements = 0;
    if (!can_take(walk, head, leaf_bytes) || height > MAX_BTREE_HEIGHT)
        return false;
    AUTO(vec_freep) VEC(struct btree_node) left = {0};
    take_part(walk, head);
    VEC_PUSH(&left, {head->target, (uint32_t)height});
    while (left.count) {
        struct btree_node node = left.items[--left.count];
        uint64_t addr = range_of(walk, node.block).start;
        uint64_t used =
            MIN((uint16_t)reader_word(walk->claims->far, addr + parts->count_at), BTREE_CAPACITY);
        GRAPH_FOREACH (edge, offset, graph_edges_of(walk->graph, node.block)) {
            if (offset - parts->header < used * walk->element->bytes ||
                offset - parts->values_at < used * parts->values->bytes)
                continue;
            if (node.height && offset - leaf_bytes <= used * WORD &&
                can_take(walk, edge, leaf_bytes)) {
                take_part(walk, edge);
                VEC_PUSH(&left, {edge->target, node.height - 1});
            } else {
                pass_over(walk, edge);
            }
        }
        count(walk, node.block, used);
        claim(walk, node.block, walk->element, parts->header, used);
        claim(walk, node.block, parts->values, parts->values_at, used);
        elements += used;
    }
    check_size(walk, elements);
    return true;
}

bool containers_follow(struct claims *claims, const struct container *container)
{
    const struct field *field = container->field;
    struct walk walk = {claims,      container,     &field->parts,
                        field->type, claims->graph, container->head ? container->head->target : 0};
    switch (field->role) {
    case FIELD_NODES:
        return follow_nodes(&walk);
    case FIELD_DEQUE:
        return follow_deque(&walk);
    case FIELD_SWISS_TABLE:
        return follow_swiss_table(&walk);
    case FIELD_BTREE:
        return follow_btree(&walk);
    default:
        return follow_vector(&walk);
    }
}
