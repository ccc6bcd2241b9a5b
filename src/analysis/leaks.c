#include "analysis/leaks.h"

#include <inttypes.h>

#include "analysis/strings/fold.h"
#include "image/reader.h"

#define MAX_DETAILED_GROUPS 16384 // further blocks are told apart by their kind alone
#define PREVIEW_WORDS 4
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

static uint32_t find_group(struct leaks *leaks, struct intern *keys, struct reader *reader,
                           uint32_t block)
{
    uint64_t addr = leaks->heap.blocks.items[block].start,
             bytes = heap_block_bytes(&leaks->heap, block);
    const struct mapping *mapping = maps_find(&leaks->heap.image->maps, addr);
    size_t head_bytes =
        mapping && mapping->flags & MAPPING_DONT_DUMP ? 0 : MIN(bytes, KINDS_HEAD_BYTES);
    struct group_key key = {leaks->reach.classes[block], leaks->kinds.of_blocks[block].id, bytes,
                            0};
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

// A lost block has no holder, so its place in `owners` keeps its group.
void leaks_find(struct leaks *leaks)
{
    const struct heap *heap = &leaks->heap;
    kinds_find(heap, &leaks->kinds);
    reach_find(heap, &leaks->kinds, &leaks->reach);
    const uint8_t *classes = leaks->reach.classes;
    image_withhold(heap->image);

    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(intern_free) struct intern keys = {0};
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        if (classes[block] != REACH_LOST && classes[block] != REACH_POSSIBLY_LOST)
            continue;
        uint32_t group = find_group(leaks, &keys, reader, block);
        heap_total_add(&leaks->groups.items[group].direct, heap_block_bytes(heap, block));
        if (classes[block] == REACH_LOST)
            leaks->reach.owners[block] = group;
    }
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        if (classes[block] == REACH_INDIRECTLY_LOST)
            heap_total_add(&leaks->groups.items[leaks_group_of(leaks, block)].indirect,
                           heap_block_bytes(heap, block));
    }

    for (uint32_t group = 0; group < leaks->groups.count; group++)
        VEC_PUSH(&leaks->order, group);
    VEC_SORT_WITH(&leaks->order, compare_groups, leaks->groups.items);
}

void leaks_free(struct leaks *leaks)
{
    reach_free(&leaks->reach);
    kinds_free(&leaks->kinds);
    heap_free(&leaks->heap);
    free(leaks->groups.items);
    free(leaks->order.items);
}

uint32_t leaks_group_of(const struct leaks *leaks, uint32_t block)
{
    const uint32_t *owners = leaks->reach.owners;
    return owners[leaks->reach.classes[block] == REACH_LOST ? block : owners[block]];
}

char *leaks_group_name(const struct leaks *leaks, const struct leaks_group *group)
{
    if (group->kind == KIND_UNKNOWN && group->block_bytes)
        return xasprintf("%" PRIu64 "-byte block", group->block_bytes);
    if (!group->has_pattern)
        return group->kind ? holders_describe(&leaks->kinds, group->kind, group->block_bytes)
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
