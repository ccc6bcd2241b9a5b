// Breadth-first searches over the graph, with one queue, in which each block comes once a search.
#include "heap/reach.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "heap/disguised.h"
#include "heap/graph.h"
#include "heap/roots.h"
#include "image/live.h"
#include "symbol/demangle.h"

// While the search goes on, a block may also be one of these.
enum {
    UNSEEN = REACH_CLASSES,
    GLIMPSED, // through a pointer to its inside; its owner is the holder of that
    CANDIDATE,
    CLAIMED, // by a candidate
};

struct search {
    const struct heap *heap;
    struct kinds *kinds;
    struct graph graph;
    struct reach *reach;
    uint32_t *queue;
    size_t head, tail;

    root_list roots;
    const struct root *root;
    uint32_t root_node; // or HOLDERS_TOP until it is needed
};

static void mark(struct search *search, uint32_t block, uint32_t holder, enum reach_class class)
{
    struct reach *reach = search->reach;
    reach->classes[block] = (uint8_t) class;
    reach->owners[block] = holders_add(&reach->holders, holder, search->kinds->of_blocks[block].id,
                                       heap_block_bytes(search->heap, block));
    search->queue[search->tail++] = block;
}

static bool is_news(const struct search *search, uint32_t edge)
{
    uint8_t class = search->reach->classes[edge & ~GRAPH_INTERIOR];
    return class == UNSEEN || (class == GLIMPSED && !(edge & GRAPH_INTERIOR));
}

static void follow(struct search *search, uint32_t edge, uint32_t holder, enum reach_class class)
{
    uint32_t block = edge & ~GRAPH_INTERIOR;
    if (edge & GRAPH_INTERIOR && class == REACH_REACHABLE) {
        search->reach->classes[block] = GLIMPSED;
        search->reach->owners[block] = holder;
    } else {
        mark(search, block, holder, class);
    }
}

static void note_link(struct search *search, uint32_t from, uint32_t to)
{
    struct reach *reach = search->reach;
    if (reach->classes[to] == REACH_REACHABLE && reach->owners[from] != reach->owners[to])
        holders_link(&reach->holders, reach->owners[from], reach->owners[to]);
}

static void drain(struct search *search, enum reach_class class)
{
    while (search->head < search->tail) {
        uint32_t block = search->queue[search->head++];
        struct graph_edges edges = graph_edges_of(&search->graph, block);
        for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
            if (is_news(search, *edge))
                follow(search, *edge, search->reach->owners[block], class);
            else if (class == REACH_REACHABLE)
                note_link(search, block, *edge & ~GRAPH_INTERIOR);
        }
    }
}

static char *name_thread(const struct image_thread *thread, const char *part)
{
    if (!thread)
        return xasprintf("%s of a thread that has exited", part);
    if (*thread->name)
        return xasprintf("%s of thread %s", part, thread->name);
    return xasprintf("%s of thread %d", part, thread->tid);
}

static char *name_root(struct search *search, const struct module *module, uint64_t addr)
{
    const struct root *root = search->root;
    if (module) {
        const char *symbol = statics_symbol(&search->kinds->statics, module, addr);
        if (!symbol)
            return xasprintf("variable %s+0x%" PRIx64, module->binary->name, addr - module->bias);
        AUTO(freep) char *bare = xstrndup(symbol, strcspn(symbol, "@"));
        return demangle(bare);
    }
    if (root->type != ROOT_MAPPING)
        return name_thread(root->thread, root->type == ROOT_STACK ? "stack or TLS" : "TLS");
    if (*root->mapping->path)
        return xasprintf("mapping of %s", file_base_name(root->mapping->path));
    return xstrdup("anonymous memory");
}

static uint32_t root_node_at(struct search *search, uint64_t addr)
{
    const struct module *module = statics_module(&search->kinds->statics, addr);
    if (!module && search->root_node != HOLDERS_TOP)
        return search->root_node;
    AUTO(freep) char *name = name_root(search, module, addr);
    AUTO(freep) char *clean = text_sanitize(name);
    uint32_t node = holders_root(&search->reach->holders, clean);
    if (!module)
        search->root_node = node;
    return node;
}

// A block's last word is also the start of the next chunk, whose address malloc leaves on stacks
// and in saved registers.
static bool is_left_by_malloc(const struct search *search, uint64_t pointer, uint32_t edge)
{
    return search->heap->is_walked && edge & GRAPH_INTERIOR &&
           pointer + 8 == search->heap->blocks.items[edge & ~GRAPH_INTERIOR].end;
}

// The second word of a thread's control block leads into its table of thread-local storage.
static bool is_in_control_block(struct image *image, uint64_t addr)
{
    return addr % 64 == 8 && image_word(image, addr - 8) == addr - 8;
}

static void visit_root(void *context, uint64_t addr, uint64_t pointer, uint32_t edge)
{
    struct search *search = context;
    if (edge & GRAPH_INTERIOR && is_news(search, edge & ~GRAPH_INTERIOR) &&
        is_in_control_block(search->heap->image, addr))
        edge &= ~GRAPH_INTERIOR;
    if (is_news(search, edge) && !is_left_by_malloc(search, pointer, edge))
        follow(search, edge, root_node_at(search, addr), REACH_REACHABLE);
}

static void visit_register(struct search *search, const struct image_thread *thread, uint64_t value,
                           bool is_firm)
{
    uint32_t edge = graph_edge_to(&search->graph, value);
    if (edge != HEAP_NO_BLOCK && is_firm)
        edge &= ~GRAPH_INTERIOR;
    if (edge == HEAP_NO_BLOCK || !is_news(search, edge) || is_left_by_malloc(search, value, edge))
        return;
    AUTO(freep) char *name = name_thread(thread, "registers");
    follow(search, edge, holders_root(&search->reach->holders, name), REACH_REACHABLE);
}

// A thread that waits in a system call has nothing live in its vector registers, only leftovers.
// One that runs may be inside malloc, and know its block by the chunk's header.
static void visit_registers(struct search *search, const struct image_thread *thread)
{
    const struct image *image = search->heap->image;
    const uint64_t *words = thread->regs.words;
    bool is_running = (int64_t)REGS_AT(image->arch, thread->regs, REGS_SYSCALL) < 0;
    for (size_t i = 0; i < image->arch->word_count; i++) {
        visit_register(search, thread, words[i],
                       words[i] == thread->sp || words[i] == thread->thread_pointer);
        if (is_running && search->heap->is_walked && words[i] % 16 == 0 &&
            !(graph_edge_to(&search->graph, words[i] + 16) & GRAPH_INTERIOR))
            visit_register(search, thread, words[i] + 16, false);
    }
    for (size_t at = 0; is_running && at + 8 <= thread->vector_bytes; at += 8) {
        uint64_t word;
        memcpy(&word, image->vectors.items + thread->vector_offset + at, sizeof(word));
        visit_register(search, thread, word, false);
    }
}

static void enter_root(struct search *search, const struct root *root)
{
    search->root = root;
    search->root_node = HOLDERS_TOP;
}

static void mark_held(struct search *search)
{
    struct image *image = search->heap->image;
    AUTO(freep) struct reader *reader = reader_new(image);
    for (enum root_type type = 0; type < ROOT_TYPES; type++) {
        VEC_FOREACH (root, &search->roots) {
            enter_root(search, root);
            if (root->type == type)
                graph_scan(&search->graph, reader, root->range, visit_root, search);
        }
        drain(search, REACH_REACHABLE);
    }
    VEC_FOREACH (thread, &image->threads)
        visit_registers(search, thread);
    VEC_FOREACH (word, &image->kernel_words) {
        uint32_t block = heap_find(search->heap, *word);
        if (block != HEAP_NO_BLOCK && is_news(search, block))
            mark(search, block, holders_root(&search->reach->holders, "epoll, in the kernel"),
                 REACH_REACHABLE);
    }
    drain(search, REACH_REACHABLE);
}

static void follow_finds(struct search *search, disguised_finds *finds)
{
    VEC_FOREACH (find, finds) {
        if (is_news(search, find->block))
            mark(search, find->block,
                 find->source == HEAP_NO_BLOCK ? root_node_at(search, find->addr)
                                               : search->reach->owners[find->source],
                 REACH_REACHABLE);
    }
    finds->count = 0;
}

static void mark_disguised(struct search *search)
{
    const struct heap *heap = search->heap;
    size_t searched = search->tail;
    if (searched == heap->blocks.count)
        return;
    AUTO(disguised_freep) struct disguised *disguised = disguised_new(heap, search->kinds);
    for (uint32_t block = 0; block < heap->blocks.count; block++) {
        if (is_news(search, block))
            disguised_seek(disguised, block);
    }

    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(vec_freep) disguised_finds finds = {0};
    VEC_FOREACH (root, &search->roots) {
        enter_root(search, root);
        disguised_scan(disguised, reader, root->range, HEAP_NO_BLOCK, &finds);
        follow_finds(search, &finds);
    }
    disguised_scan_held(disguised, &finds);
    for (size_t known = searched;; searched++) {
        follow_finds(search, &finds);
        drain(search, REACH_REACHABLE);
        while (known < search->tail)
            disguised->is_sought[search->queue[known++]] = false;
        if (searched == search->tail)
            return;
        uint32_t block = search->queue[searched];
        disguised_scan(disguised, reader, heap->blocks.items[block], block, &finds);
    }
}

static void visit_new(void *context, uint64_t addr __attribute__((unused)),
                      uint64_t pointer __attribute__((unused)), uint32_t edge)
{
    struct search *search = context;
    if (is_news(search, edge))
        follow(search, edge, search->root_node, REACH_REACHABLE);
}

// A process that runs on makes blocks that the walk has not met, and the way to an old block may
// lead through one. They lie in what was free then, or was not yet there.
static void mark_from_new_blocks(struct search *search)
{
    const struct heap *heap = search->heap;
    AUTO(freep) struct reader *reader = reader_new(heap->image);
    AUTO(vec_freep) range_list ranges = {0};
    live_add_new_memory(heap->image, &ranges);
    VEC_FOREACH (owned, &heap->owned)
        range_list_add_except(&ranges, *owned, &heap->blocks);
    search->root_node =
        holders_root(&search->reach->holders, "blocks that were made while it was read");
    VEC_FOREACH (range, &ranges)
        graph_scan(&search->graph, reader, *range, visit_new, search);
    drain(search, REACH_REACHABLE);
}

static void mark_glimpsed(struct search *search)
{
    for (uint32_t block = 0; block < search->heap->blocks.count; block++) {
        if (search->reach->classes[block] == GLIMPSED)
            mark(search, block, search->reach->owners[block], REACH_POSSIBLY_LOST);
    }
    drain(search, REACH_POSSIBLY_LOST);
}

// Memory that was not read at the instant of the rest is harmless unless it is a place for
// pointers.
static void note_pointer(void *found, uint64_t addr __attribute__((unused)),
                         uint64_t pointer __attribute__((unused)), uint32_t edge)
{
    *(bool *)found |= !(edge & GRAPH_INTERIOR);
}

static char *explain_doubt(const struct search *search)
{
    struct image *image = search->heap->image;
    AUTO(freep) struct reader *reader = reader_new(image);
    bool found = false;
    VEC_FOREACH (range, &image->unsure)
        graph_scan(&search->graph, reader, *range, note_pointer, &found);
    return found ? xstrdup("it keeps pointers in shared memory that is too large to be read whole "
                           "within the pause")
                 : roots_explain_missing(image);
}

// With @spares_suspects, those stay unseen that no path was found to before either.
static void mark_doubtful(struct search *search, bool spares_suspects)
{
    const range_list *suspects = &search->heap->image->suspects;
    struct reach *reach = search->reach;
    for (uint32_t block = 0; block < search->heap->blocks.count; block++) {
        struct range range = search->heap->blocks.items[block];
        if (reach->classes[block] != UNSEEN ||
            (spares_suspects && range_list_overlap(suspects, range, 0) == range.end - range.start))
            continue;
        if (!reach->unheld_root)
            reach->unheld_root = holders_root(&reach->holders, "nothing that could be read");
        mark(search, block, reach->unheld_root, REACH_POSSIBLY_LOST);
    }
}

// Marks as @to all that @leader leads to and that is from @least to @most.
static void claim(struct search *search, uint32_t leader, uint8_t least, uint8_t most, uint8_t to)
{
    struct reach *reach = search->reach;
    search->head = search->tail = 0;
    for (search->queue[search->tail++] = leader; search->head < search->tail;) {
        struct graph_edges edges = graph_edges_of(&search->graph, search->queue[search->head++]);
        for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
            uint32_t block = *edge & ~GRAPH_INTERIOR;
            if (reach->classes[block] >= least && reach->classes[block] <= most) {
                reach->classes[block] = to;
                reach->owners[block] = leader;
                search->queue[search->tail++] = block;
            }
        }
    }
}

// No candidate of the first pass can be reached from an earlier one. So those that no later one
// reaches either are the roots of what is lost, one for each cycle.
static void mark_lost(struct search *search)
{
    uint8_t *classes = search->reach->classes;
    for (uint32_t block = 0; block < search->heap->blocks.count; block++) {
        if (classes[block] == UNSEEN) {
            classes[block] = CANDIDATE;
            claim(search, block, UNSEEN, UNSEEN, CLAIMED);
        }
    }
    for (uint32_t block = (uint32_t)search->heap->blocks.count; block-- > 0;) {
        if (classes[block] == CANDIDATE) {
            classes[block] = REACH_LOST;
            claim(search, block, CANDIDATE, CLAIMED, REACH_INDIRECTLY_LOST);
        }
    }
}

void reach_find(const struct heap *heap, struct kinds *kinds, struct reach *ret)
{
    size_t count = heap->blocks.count;
    *ret = (struct reach){
        .classes = memset(xzalloc(count + 1), UNSEEN, count),
        .owners = xcalloc(count + 1, sizeof(uint32_t)),

    };
    holders_init(&ret->holders);

    AUTO(freep) uint32_t *queue = xcalloc(count + 1, sizeof(*queue));
    struct search search = {.heap = heap, .kinds = kinds, .reach = ret, .queue = queue};
    graph_build(heap, kinds, &search.graph);
    roots_find(heap, &search.roots);
    mark_held(&search);
    mark_disguised(&search);
    if (heap->image->is_running) {
        mark_from_new_blocks(&search);
        mark_disguised(&search);
    }
    mark_glimpsed(&search);
    if (search.tail < count && (ret->doubt = explain_doubt(&search))) {
        string_list_add(&heap->image->warnings,
                        "%s, so blocks that no pointer was found to are only possibly lost",
                        ret->doubt);
        mark_doubtful(&search, false);
    }
    if (heap->image->is_running)
        mark_doubtful(&search, true);
    mark_lost(&search);
    free(search.roots.items);
    graph_free(&search.graph);

    holders_sum(&ret->holders);
    for (uint32_t block = 0; block < count; block++)
        heap_total_add(&ret->totals[ret->classes[block]], heap_block_bytes(heap, block));
}

void reach_free(struct reach *reach)
{
    free(reach->doubt);
    free(reach->classes);
    free(reach->owners);
    holders_free(&reach->holders);
}

const char *reach_class_label(enum reach_class class)
{
    static const char *const labels[] = {"lost", "indirectly-lost", "possibly-lost", "reachable"};
    return labels[class];
}
