#include "runtime/go/heap/crowd.h"

#include "base/file.h"
#include "base/text.h"
#include "runtime/go/heap/gotypes.h"
#include "runtime/go/heap/scan.h"

#define MAX_STACK_BYTES (2 * GIB)
#define LEAST_PILE 16 // fewer come and go between places, and so are not told apart by them

static int compare_stacks(const void *left, const void *right)
{
    return COMPARE(((const struct goroutine *)left)->stack.start,
                   ((const struct goroutine *)right)->stack.start);
}

struct error *crowd_find(const struct golang *go, struct crowd *crowd, struct heap *heap)
{
    crowd->go = go;
    TRY(goroutine_find_all(go, &crowd->list));
    VEC_SORT(&crowd->list, compare_stacks);

    size_t kept = 0;
    VEC_FOREACH (goroutine, &crowd->list) {
        struct range stack = goroutine->stack;
        bool is_sound = (stack.start | stack.end) % 8 == 0 &&
                        stack.end - stack.start <= MAX_STACK_BYTES &&
                        stack.end <= BLOCK_LIST_ADDRESS_LIMIT &&
                        range_list_overlap(&heap->collected, stack) == stack.end - stack.start &&
                        !range_list_overlap(&heap->idle, stack) &&
                        !block_list_overlap(&heap->blocks, stack, 0) &&
                        (!kept || crowd->list.items[kept - 1].stack.end <= stack.start);
        if (is_sound)
            crowd->list.items[kept++] = *goroutine;
        else if (!go->image->is_running)
            return golang_unknown_layout(go, "the stacks of its goroutines are");
    }
    crowd->list.count = kept;
    AUTO(block_list_free) struct block_list stacks = {0};
    VEC_FOREACH (goroutine, &crowd->list) {
        block_list_add(&stacks, goroutine->stack);
        heap->collector.stack_bytes += (int64_t)(goroutine->stack.end - goroutine->stack.start);
    }
    block_list_merge(&heap->blocks, &stacks);
    return NULL;
}

void crowd_free(struct crowd *crowd)
{
    VEC_FOREACH (group, &crowd->groups) {
        free(group->root);
        free(group->place);
    }
    void *lists[] = {crowd->list.items, crowd->groups_of.items, crowd->ends.items,
                     crowd->pointers.items, crowd->groups.items};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        free(lists[i]);
}

// These do the waiting for others.
static bool is_plumbing(const char *function)
{
    static const char *const packages[] = {
        "runtime.", "internal/", "sync.",  "syscall.", "time.",          "net.",
        "os.",      "io.",       "bufio.", "crypto/",  "net/textproto.", "os/signal."};
    for (size_t i = 0; i < ARRAY_SIZE(packages); i++) {
        if (text_starts_with(function, packages[i]))
            return true;
    }
    return false;
}

static char *describe_place(const struct pclntab_place *place)
{
    AUTO(freep) char *function = gotypes_shorten(place->function);
    AUTO(freep) char *file = text_sanitize(file_base_name(place->file));
    return xasprintf("%s (%s:%d)", function, file, place->line);
}

static char *name_root(const struct goroutine *goroutine, const pclntab_places *places)
{
    if (goroutine->id == 1)
        return xstrdup("the main goroutine");
    if (!places->count)
        return xstrdup("goroutines");
    const char *start = places->items[places->count - 1].function;
    AUTO(freep) char *name = gotypes_shorten(start);
    return xasprintf("goroutines of %s", golang_is_runtime(start) ? "the runtime" : name);
}

static struct crowd_group describe_group(const struct golang *go, const struct goroutine *goroutine,
                                         const struct frames *frames, uint64_t reasons_addr)
{
    AUTO(pclntab_places_free) pclntab_places places = {0}, creator = {0};
    struct pclntab_function function;
    VEC_FOREACH (pc, &frames->pcs) {
        uint64_t addr = *pc - go->program.bias;
        if (pclntab_find(go->table, addr, &function) &&
            (!function.is_wrapper || pclntab_is_inlined(go->table, &function, addr)))
            pclntab_find_places(go->table, addr, &places);
    }
    if (!places.count)
        pclntab_find_places(go->table, goroutine->start_pc - go->program.bias, &places);
    pclntab_find_places(go->table, goroutine->creator_pc - 1 - go->program.bias, &creator);
    size_t own = 0;
    while (own + 1 < places.count && is_plumbing(places.items[own].function))
        own++;

    AUTO(freep) char *state = goroutine_state_name(go, reasons_addr, goroutine->state);
    AUTO(freep)
    char *where = places.count ? describe_place(&places.items[own]) : xstrdup("unknown code");
    AUTO(freep) char *by = creator.count ? describe_place(creator.items) : NULL;
    return (struct crowd_group){
        name_root(goroutine, &places),
        .place = xasprintf("[%s] in %s%s%s", state, where, by ? ", created by " : "", by ?: "")};
}

// A pointer that a caller has too is only lent. @seen has, by block, who met it last.
static void add_pointers(struct crowd *crowd, const struct graph *graph,
                         const struct frames *frames, uint32_t *seen)
{
    size_t first = crowd->pointers.count;
    VEC_FOREACH (pointer, &frames->pointers) {
        struct graph_edge edge = scan_edge_to(graph, pointer->value, pointer->is_live);
        if (edge.strength != GRAPH_DEAD)
            VEC_PUSH(&crowd->pointers, {pointer->addr, pointer->pc, pointer->offset, edge});
    }
    for (size_t i = crowd->pointers.count; i-- > first;) {
        struct graph_edge *edge = &crowd->pointers.items[i].edge;
        uint32_t number = (uint32_t)crowd->ends.count + 1;
        bool is_lent = TAKE_LEAVING(seen[edge->target], number) == number;
        edge->strength = MAX(edge->strength, is_lent ? GRAPH_THREAD : GRAPH_LOCAL);
    }
    VEC_PUSH(&crowd->ends, crowd->pointers.count);
}

void crowd_read(struct crowd *crowd, const struct graph *graph)
{
    const struct heap *heap = graph->heap;
    AUTO(frames_free) struct frames frames = {crowd->go, .wants_dead = heap->allocator != NULL};
    AUTO(intern_free) struct intern keys = {0};
    AUTO(freep) uint32_t *seen = xcalloc(heap->blocks.count + 1, sizeof(*seen));
    uint64_t reasons_addr = goroutine_find_reasons(crowd->go);
    VEC_FOREACH (goroutine, &crowd->list) {
        frames_walk(&frames, goroutine);
        add_pointers(crowd, graph, &frames, seen);

        uint64_t extras[] = {goroutine->state, goroutine->creator_pc, goroutine->start_pc};
        VEC_APPEND(&frames.pcs, extras, ARRAY_SIZE(extras));
        uint32_t id = intern_add(&keys, frames.pcs.items, frames.pcs.count * sizeof(uint64_t));
        frames.pcs.count -= ARRAY_SIZE(extras);
        if (id == crowd->groups.count)
            VEC_PUSH(&crowd->groups, describe_group(crowd->go, goroutine, &frames, reasons_addr));
        crowd->groups.items[id].count++;
        VEC_PUSH(&crowd->groups_of, id);
    }
}

// The edges that have no place on the stack come after those that do.
void crowd_scan(const struct crowd *crowd, const struct graph *graph, uint64_t addr,
                struct graph_writer *writer)
{
    size_t index = SEARCH_FIRST(i, crowd->list.count, crowd->list.items[i].stack.start >= addr);
    const struct goroutine *goroutine = &crowd->list.items[index];
    struct range pointers = crowd_pointers_of(crowd, index);
    for (size_t i = pointers.start; i < pointers.end; i++)
        graph_write(writer, crowd->pointers.items[i].addr, crowd->pointers.items[i].edge);

    size_t registers = goroutine->thread ? graph->heap->image->arch->word_count : 0;
    size_t vectors = goroutine->thread ? goroutine->thread->vector_bytes / 8 : 0;
    for (size_t i = 0; i <= registers + vectors; i++) {
        uint64_t value = i < registers ? goroutine->thread->regs.words[i] : goroutine->addr;
        if (i > registers)
            memcpy(&value,
                   graph->heap->image->vectors.items + goroutine->thread->vector_offset +
                       8 * (i - registers - 1),
                   8);
        struct graph_edge edge = scan_edge_to(graph, value, true);
        if (edge.strength == GRAPH_DEAD)
            continue;
        edge.strength = MAX(edge.strength, GRAPH_THREAD);
        edge.is_typed = true;
        edge.member = i == registers ? GRAPH_INTERNAL : GRAPH_NO_MEMBER;
        graph_write(writer, writer->addr, edge);
    }
}

/** The groups of one root that are too small to be piles. */
struct rest {
    const char *place; // NULL if they differ
    uint32_t count;
    uint16_t member;
};

static uint16_t add_member(struct graph *graph, const char *place, uint32_t count, bool is_rest)
{
    return graph_add_member(graph,
                            (struct graph_member){xstrdup(place ?: "at several places"),
                                                  xstrdup(count > 1 ? "goroutines" : "goroutine"),
                                                  .is_of_tasks = true, .may_change = is_rest});
}

static uint16_t *find_members(const struct crowd *crowd, struct graph *graph)
{
    uint16_t *members = xcalloc(crowd->groups.count + 1, sizeof(*members));
    AUTO(freep) struct rest *rests = xcalloc(crowd->groups.count + 1, sizeof(*rests));
    AUTO(intern_free) struct intern roots = {0}, piles = {0};
    AUTO(vec_freep) VEC(uint16_t) of_piles = {0};
    VEC_FOREACH (group, &crowd->groups) {
        struct rest *rest = &rests[intern_add(&roots, group->root, strlen(group->root))];
        if (group->count >= LEAST_PILE)
            continue;
        rest->place = !rest->count || (rest->place && strcmp(rest->place, group->place) == 0)
                          ? group->place
                          : NULL;
        rest->count += group->count;
    }

    // Stacks that differ only further out wait at one place.
    VEC_FOREACH (group, &crowd->groups) {
        struct rest *rest = &rests[intern_add(&roots, group->root, strlen(group->root))];
        uint16_t *member = &members[group - crowd->groups.items];
        if (group->count < LEAST_PILE) {
            *member = rest->member =
                rest->member ?: add_member(graph, rest->place, rest->count, true);
            continue;
        }
        uint32_t id = intern_add(&piles, group->place, strlen(group->place));
        *member = id < of_piles.count
                      ? of_piles.items[id]
                      : VEC_PUSH(&of_piles, add_member(graph, group->place, group->count, false));
    }
    return members;
}

void crowd_add_roots(const struct crowd *crowd, struct graph *graph)
{
    AUTO(freep) uint16_t *members = find_members(crowd, graph);
    uint32_t kind = kinds_add(graph->kinds, "goroutine stack");
    VEC_FOREACH (goroutine, &crowd->list) {
        uint32_t group = crowd->groups_of.items[goroutine - crowd->list.items];
        uint32_t block = heap_find(graph->heap, goroutine->stack.start);
        graph->kinds->of_blocks[block] =
            (struct kind){kind, .is_typed = true, .is_element = true, .is_exact = true};
        graph_add_root_edge(graph, crowd->groups.items[group].root, 0, 0,
                            (struct graph_edge){block, .strength = GRAPH_OWNING, .is_typed = true,
                                                .member = members[group]});
    }
}
