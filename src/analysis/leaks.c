#include "analysis/leaks.h"

#include <inttypes.h>

#include "analysis/strings/fold.h"
#include "base/parallel.h"
#include "heap/dominators.h"
#include "heap/trace.h"
#include "heap/trail.h"

#define MAX_DETAILED_GROUPS 16384 // further blocks are told apart by their kind alone
#define MAX_RINGS 100             // groups whose rings are sought
#define MAX_RING_MEMBERS 8
#define PREVIEW_WORDS 4
#define LEAST_SAMPLED_SHARE 2000 // of what is held
#define PATTERN_BYTES \
    40 // text that runs on past the head would be cut at a different place in each

struct group_key {
    uint32_t class, kind;
    uint64_t block_bytes, pattern;
};

static struct range pattern_text(const uint8_t *head, size_t bytes)
{
    struct range text = kinds_find_text(head, bytes);
    if (text.end == KINDS_HEAD_BYTES)
        text.end = MIN(text.end, text.start + PATTERN_BYTES);
    return text;
}

static uint64_t pattern_of(const uint8_t *head, size_t bytes)
{
    struct range text = pattern_text(head, bytes);
    uint8_t marked[KINDS_HEAD_BYTES + 2] = "0 "; // so that text without a number has a key too
    memcpy(marked + 2, head + text.start, text.end - text.start);
    return fold_key(marked, text.end - text.start + 2, 0);
}

static size_t showable_bytes(const struct heap *heap, uint32_t block)
{
    const struct mapping *mapping = maps_find(&heap->image->maps, heap_block(heap, block).start);
    return mapping && mapping->flags & MAPPING_DONT_DUMP
               ? 0
               : MIN(heap_block_bytes(heap, block), KINDS_HEAD_BYTES);
}

static uint32_t find_group(struct leaks *leaks, struct intern *keys, struct reader *reader,
                           uint32_t block)
{
    uint64_t addr = heap_block(&leaks->heap, block).start,
             bytes = heap_block_bytes(&leaks->heap, block);
    size_t head_bytes = showable_bytes(&leaks->heap, block);
    struct group_key key = {leaks->reach.classes[block], leaks->kinds.of_blocks[block].id, bytes,
                            0};
    if (leaks->kinds.of_blocks[block].is_exact) // its class says more than its size
        key.block_bytes = 0;
    if (key.kind == KIND_TEXT && head_bytes)
        key.pattern = pattern_of(reader_at(reader, addr, head_bytes), head_bytes);

    uint32_t id = intern_find(keys, &key, sizeof(key));
    if (id != INTERN_NONE)
        return id;
    if (leaks->groups.count >= MAX_DETAILED_GROUPS)
        key.pattern = key.block_bytes = 0;
    id = intern_add(keys, &key, sizeof(key));
    if (id == leaks->groups.count) {
        struct leaks_group group = {.class = key.class,
                                    .kind = key.kind,
                                    .block_bytes = key.block_bytes,
                                    .example_addr = addr,
                                    .head_bytes = head_bytes,
                                    .has_pattern = key.pattern != 0};
        memcpy(group.head, reader_at(reader, addr, head_bytes), head_bytes);
        VEC_PUSH(&leaks->groups, group);
    }
    return id;
}

static int compare_groups(const void *left, const void *right, void *groups)
{
    const struct leaks_group *a = (struct leaks_group *)groups + *(const uint32_t *)left;
    const struct leaks_group *b = (struct leaks_group *)groups + *(const uint32_t *)right;
    if (a->class != b->class)
        return COMPARE(a->class, b->class);
    int order = COMPARE(b->direct.bytes + b->indirect.bytes, a->direct.bytes + a->indirect.bytes);
    return order ? order : COMPARE(a->example_addr, b->example_addr);
}

void leaks_order_groups(struct leaks *leaks)
{
    leaks->order.count = 0;
    for (uint32_t i = 0; i < leaks->groups.count; i++) {
        if (leaks->groups.items[i].direct.bytes + leaks->groups.items[i].indirect.bytes > 0)
            VEC_PUSH(&leaks->order, i);
    }
    VEC_SORT_WITH(&leaks->order, compare_groups, leaks->groups.items);
}

static struct leaks_member *find_member(const struct leaks *leaks, uint32_t block)
{
    return &leaks->lost
                .items[SEARCH_FIRST(i, leaks->lost.count, leaks->lost.items[i].block >= block)];
}

static void find_groups(struct leaks *leaks)
{
    const struct heap *heap = &leaks->heap;
    const uint8_t *classes = leaks->reach.classes;
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(intern_free) struct intern keys = {0};
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        uint32_t group = 0;
        if (classes[block] == REACH_LOST || classes[block] == REACH_POSSIBLY_LOST) {
            group = find_group(leaks, &keys, reader, block);
            heap_total_add(&leaks->groups.items[group].direct, heap_block_bytes(heap, block));
        }
        if (classes[block] <= REACH_INDIRECTLY_LOST)
            VEC_PUSH(&leaks->lost, {block, group, block});
    }
    VEC_FOREACH (member, &leaks->lost) {
        if (classes[member->block] == REACH_LOST)
            continue;
        member->leader = leaks->reach.leaders[member->block];
        member->group = leaks_group_of(leaks, member->leader);
        heap_total_add(&leaks->groups.items[member->group].indirect,
                       heap_block_bytes(heap, member->block));
    }
    free(TAKE(leaks->reach.leaders));
    leaks_order_groups(leaks);
}

// Each member is named once, however often a long ring goes through it.
static char *name_ring(const struct graph *graph, uint32_t block)
{
    AUTO(vec_freep) trail steps = {0};
    AUTO(intern_free) struct intern named = {0};
    char *text = NULL;
    trail_find_ring(graph, block, &steps);
    VEC_FOREACH (step, &steps) {
        uint16_t member = graph_member_of(step->edge);
        uint32_t known = intern_count(&named);
        if (member < GRAPH_FIRST_MEMBER || intern_add(&named, &member, sizeof(member)) != known ||
            known >= MAX_RING_MEMBERS)
            continue;
        AUTO(freep) char *before = text;
        text = xasprintf("%s%s%s", before ?: "", before ? " -> " : "",
                         graph_member(graph, member)->name);
    }
    return text;
}

static void name_rings(struct leaks *leaks)
{
    for (size_t i = 0; leaks->described.count && i < MIN(leaks->order.count, MAX_RINGS); i++) {
        struct leaks_group *group = &leaks->groups.items[leaks->order.items[i]];
        if (group->class == REACH_LOST && group->indirect.blocks)
            group->ring = name_ring(&leaks->graph, heap_find(&leaks->heap, group->example_addr));
    }
}

static void trace(struct leaks *leaks)
{
    trace_heap(&leaks->heap, &leaks->kinds, &leaks->graph, &leaks->reach, &leaks->described);
    image_withhold(leaks->heap.image);
}

static void describe_lost(void *leaks)
{
    find_groups(leaks);
    name_rings(leaks);
}

void leaks_find_lost(struct leaks *leaks)
{
    trace(leaks);
    describe_lost(leaks);
}

static void find_holders(void *context)
{
    struct leaks *leaks = context;
    dominators_find(&leaks->graph, &leaks->holders);
}

static void book_unheld(struct leaks *leaks)
{
    static const char name[] = "nothing that could be read";
    struct holders *holders = &leaks->holders;
    for (uint32_t block = 0; block < leaks->heap.blocks.count; block++) {
        if (holders->of_blocks[block] || !reach_is_held(&leaks->reach, block))
            continue;
        if (!leaks->unheld_root)
            leaks->unheld_root =
                holders_child(holders, HOLDERS_TOP,
                              holders_step(HOLDERS_ROOT, intern_add(&leaks->graph.root_names, name,
                                                                    strlen(name))));
        holders->of_blocks[block] = holders_child(
            holders, leaks->unheld_root,
            holders_shape(leaks->kinds.of_blocks[block].id, heap_block_bytes(&leaks->heap, block)));
    }
}

char *leaks_read_text(const struct heap *heap, uint32_t block)
{
    const struct objects *objects = heap->objects;
    uint8_t head[KINDS_HEAD_BYTES];
    uint64_t offset = objects && objects->text_offset ? objects->text_offset(objects, block) : 0;
    uint64_t whole = heap_block_bytes(heap, block);
    size_t bytes = MIN(showable_bytes(heap, block), whole - MIN(offset, whole));
    image_read(heap->image, heap_block(heap, block).start + offset, head, bytes);
    if (offset) // what follows its end is left from an earlier use
        bytes = strnlen((const char *)head, bytes);
    struct range text = kinds_find_text(head, bytes);
    return text.end ? xstrndup((const char *)head + text.start, text.end - text.start) : NULL;
}

void leaks_find(struct leaks *leaks)
{
    trace(leaks);
    parallel_run_both(describe_lost, find_holders, leaks);
    book_unheld(leaks);
    holders_sum(&leaks->holders);

    int64_t least = leaks->holders.nodes.items[HOLDERS_TOP].retained.bytes / LEAST_SAMPLED_SHARE;
    for (uint32_t i = 0; i < leaks->holders.nodes.count; i++) {
        const struct holder *node = &leaks->holders.nodes.items[i];
        const struct graph_member *member = holders_member(&leaks->holders, i);
        bool has_text = node->bulk.bytes > least && !(member && member->is_of_tasks);
        VEC_PUSH(&leaks->samples, has_text ? leaks_read_text(&leaks->heap, node->example) : NULL);
    }
}

void leaks_free(struct leaks *leaks)
{
    string_list_free(&leaks->samples);
    holders_free(&leaks->holders);
    reach_free(&leaks->reach);
    graph_free(&leaks->graph);
    kinds_free(&leaks->kinds);
    heap_free(&leaks->heap);
    VEC_FOREACH (group, &leaks->groups)
        free(group->ring);
    free(leaks->described.items);
    free(leaks->groups.items);
    free(leaks->order.items);
    free(leaks->lost.items);
}

uint32_t leaks_group_of(const struct leaks *leaks, uint32_t block)
{
    return find_member(leaks, block)->group;
}

uint32_t leaks_leader_of(const struct leaks *leaks, uint32_t block)
{
    return find_member(leaks, block)->leader;
}

char *leaks_group_name(const struct leaks *leaks, const struct leaks_group *group)
{
    if (group->kind == KIND_UNKNOWN && group->block_bytes)
        return xasprintf("%" PRIu64 "-byte block", group->block_bytes);
    if (!group->has_pattern)
        return group->kind ? holders_describe(&leaks->kinds, holders_shape(group->kind, 0))
                           : xstrdup("blocks of other sizes");
    struct range range = pattern_text(group->head, group->head_bytes);
    AUTO(freep)
    char *text = xstrndup((const char *)group->head + range.start, range.end - range.start);
    AUTO(freep) char *pattern = fold_name(text);
    return xasprintf("text \"%s\"", pattern);
}

char *leaks_group_preview(const struct leaks_group *group)
{
    if (!group->head_bytes)
        return xstrdup("withheld, since the process marks it MADV_DONTDUMP");
    struct range text = kinds_find_text(group->head, group->head_bytes);
    if (group->kind == KIND_TEXT)
        return xasprintf("\"%.*s\"", (int)(text.end - text.start), group->head + text.start);

    char line[PREVIEW_WORDS * 17 + 1] = "";
    for (size_t i = 0; i < PREVIEW_WORDS && (i + 1) * 8 <= group->head_bytes; i++) {
        uint64_t word;
        memcpy(&word, group->head + i * 8, sizeof(word));
        snprintf(line + strlen(line), 18, "%s%016" PRIx64, i ? " " : "", word);
    }
    if (!text.end)
        return xstrdup(line);
    return xasprintf("%s \"%.*s\"", line, (int)(text.end - text.start), group->head + text.start);
}
