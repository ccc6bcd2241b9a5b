// Blocks that a path from a root keeps. Growth is what the two looks differ by: a cache that turns
// over has new blocks to show, but no more of them.
#include <math.h>

#include "base/units.h"
#include "explain/findings.h"

#define MAX_LONE_BLOCKS 2   // in a step that may hold unrelated things
#define MAX_FEW_ELEMENTS 64 // such as shards, which are not what piles up
#define LEAST_VOTES 0.34
#define LEAST_SHARE 0.8

struct node {
    int64_t growth, own_growth;
    bool has_no_more_elements;  // than at the first look
    int64_t shared_bytes;       // by its children
    bool is_in_list;            // it, or a step above it, has many blocks
    uint32_t head;              // the step at which its finding starts
    uint32_t bulk;              // of a head: the step in its finding that has the most
    int64_t bytes, head_growth; // of a head, less the heads below it
    double new_bytes;           // likewise, that were recorded
};

static void measure(const struct evidence *evidence, struct node *nodes)
{
    AUTO(intmap_clear) struct intmap earlier = INTMAP_OF(const struct held_step *);
    VEC_FOREACH (holder, &evidence->before.holders) {
        if (holder->name)
            *(const struct held_step **)intmap_insert(&earlier, holder->key, NULL) = holder;
    }
    for (size_t i = 1; evidence->before.is_taken && i < evidence->now.holders.count; i++) {
        const struct held_step *holder = &evidence->now.holders.items[i];
        const struct held_step *const *old =
            holder->name ? intmap_find(&earlier, holder->key) : NULL;
        nodes[i].growth =
            holder->name ? holder->retained_bytes - (old ? (*old)->retained_bytes : 0) : 0;
        nodes[i].has_no_more_elements =
            old && holder->is_container && holder->elements <= (*old)->elements;
        nodes[i].own_growth = holder->name ? holder->own_bytes - (old ? (*old)->own_bytes : 0) : 0;
    }
}

// Whether there is one of @step in each element of some other container.
static bool is_in_many(const struct held_step *steps, uint32_t step)
{
    for (uint32_t i = steps[step].parent; i; i = steps[i].parent) {
        if (steps[i].is_container && steps[i].elements > MAX_FEW_ELEMENTS)
            return true;
    }
    return false;
}

// The containers of one object are causes of their own, unless much is shared between them.
static bool is_own_cause(const struct held_step *steps, const struct node *nodes, uint32_t step)
{
    uint32_t parent = steps[step].parent;
    return steps[step].is_container && !steps[parent].is_container && !is_in_many(steps, step) &&
           nodes[parent].shared_bytes < steps[step].retained_bytes / 4 && !nodes[parent].is_in_list;
}

// Each root is a finding. So is a small part of one that has nearly all of its growth.
static void divide(const struct look *look, struct node *nodes)
{
    const struct held_step *holders = look->holders.items;
    VEC_FOREACH (holder, &look->holders)
        nodes[holder->parent].shared_bytes += holder->is_shared ? holder->retained_bytes : 0;
    for (uint32_t i = 1; i < look->holders.count; i++) {
        uint32_t parent = holders[i].parent, above = nodes[parent].head;
        bool is_apart =
            !parent || (holders[parent].own_blocks <= MAX_LONE_BLOCKS && nodes[above].growth > 0 &&
                        (double)nodes[i].growth >= LEAST_SHARE * (double)nodes[above].growth &&
                        holders[i].retained_bytes < holders[above].retained_bytes / 2);
        nodes[i].head = is_apart || is_own_cause(holders, nodes, i) ? i : above;
        nodes[i].is_in_list = nodes[parent].is_in_list || holders[i].own_blocks > MAX_LONE_BLOCKS;
        struct node *head = &nodes[nodes[i].head];
        head->bytes += holders[i].own_bytes;
        head->head_growth += nodes[i].own_growth;
        if (holders[i].contents &&
            (!head->bulk || holders[i].own_bytes > holders[head->bulk].own_bytes))
            head->bulk = i;
    }
    VEC_FOREACH (sample, &look->samples) {
        if (sample->holder != LOOK_NOWHERE)
            nodes[nodes[sample->holder].head].new_bytes += sample->bytes;
    }
}

// The samples of each step vote for all that it holds, so that a busy function with few blocks at
// a time does not outvote a slow one with many.
static uint32_t find_site(const struct findings *findings, const struct node *nodes, uint32_t head)
{
    const struct evidence *evidence = findings->evidence;
    const struct look *look = &evidence->now;
    AUTO(freep) double *sampled = xcalloc(look->holders.count, sizeof(*sampled));
    VEC_FOREACH (sample, &look->samples) {
        if (sample->holder != LOOK_NOWHERE)
            sampled[sample->holder] += sample->bytes;
    }
    AUTO(ballot_free) struct ballot ballot = {0};
    VEC_FOREACH (sample, &look->samples) {
        if (sample->holder != LOOK_NOWHERE && nodes[sample->holder].head == head &&
            sample->bytes > 0)
            ballot_cast(&ballot, evidence->heap.profile, sample->stack,
                        sample->bytes / sampled[sample->holder] *
                            (double)look->holders.items[sample->holder].own_bytes);
    }
    ballot.total = nodes[head].bytes;
    return ballot_winner(&ballot, LEAST_VOTES);
}

// Blocks can change hands between two looks, so the whole heap must have grown too, and by much of
// what the site has added anywhere.
static double rate_of(const struct findings *findings, const struct node *head, uint32_t stack)
{
    const struct evidence *evidence = findings->evidence;
    int64_t growth = head->head_growth,
            whole = evidence->now.held_bytes - evidence->before.held_bytes;
    if (growth <= 0 || whole < growth / 2)
        return 0;
    growth = MIN(growth, whole);
    if (findings_saw_growth(findings, stack) && (double)growth >= head->new_bytes / 2 &&
        whole >= evidence->heap.stacks.items[stack].sample->values[HEAP_LIVE_BYTES] / 2)
        return findings_per_second(findings, growth);
    return findings_rate(findings, 0, growth);
}

// The step to name is the deepest container that has most of the finding, since that is what the
// code fills and should empty. Failing that, it is the one that points to the bulk.
static uint32_t find_subject(const struct look *look, const struct node *head)
{
    const struct held_step *steps = look->holders.items;
    for (uint32_t i = head->bulk; i; i = steps[i].parent) {
        if (steps[i].is_container && steps[i].own_blocks &&
            steps[i].retained_bytes > head->bytes / 2 && !is_in_many(steps, i))
            return i;
    }
    return head->bulk;
}

static char *describe_contents(const struct look *look, const struct node *head, uint32_t subject)
{
    const struct held_step *step = &look->holders.items[subject],
                           *bulk = &look->holders.items[head->bulk];
    int64_t named = step == bulk ? bulk->own_bytes : step->retained_bytes;
    const char *rest = (double)named < LEAST_SHARE * (double)head->bytes ? ", among others" : "";
    if (step == bulk)
        return xasprintf("%s%s", bulk->contents, rest);
    return xasprintf("%s, which hold %s in %s%s", step->contents,
                     units_size((double)bulk->own_bytes).text, bulk->last_name, rest);
}

static char *advise(const struct evidence *evidence, const struct node *head, double rate,
                    uint32_t stack, const struct node *subject)
{
    if (!evidence->before.is_taken)
        return xstrdup(
            "If that is more than it should hold, let `heapsnap why` watch it under load.");
    if (rate > 0 && subject->has_no_more_elements)
        return xstrdup("It has no more elements than before, but they grow. Look for buffers that "
                       "keep their capacity.");
    if (rate > 0)
        return xasprintf(
            "Find the code that should remove from it.%s",
            stack == LOOK_NOWHERE ? " Watch for longer to get the code that adds to it." : "");
    if (head->new_bytes > 0 && head->head_growth > 0)
        return xasprintf("Blocks come and go here. It ended %s larger, which is too little to tell "
                         "from churn; watch for longer to see whether it has a limit.",
                         units_size((double)head->head_growth).text);
    if (head->new_bytes > 0)
        return xstrdup(
            "Blocks come and go here. If it is a cache, check that its limit is what you want.");
    return xstrdup("Nothing was seen to be added. Check that it is meant to hold this much.");
}

static void report(struct findings *findings, const struct node *nodes, uint32_t index)
{
    const struct evidence *evidence = findings->evidence;
    const struct node *head = &nodes[index];
    uint32_t subject = find_subject(&evidence->now, head);
    const struct held_step *steps = evidence->now.holders.items;
    uint32_t stack = head->new_bytes > 0 ? find_site(findings, nodes, index) : LOOK_NOWHERE;
    double rate = rate_of(findings, head, stack);
    findings_add(findings,
                 (struct finding){
                     .kind = FINDING_HELD,
                     .bytes = head->bytes,
                     .growth_bytes_per_s = rate,
                     .what = describe_contents(&evidence->now, head, subject),
                     .holder = xstrdup(
                         steps[steps[subject].is_member ? subject : steps[subject].parent].name),
                     .advice = advise(evidence, head, rate, stack, &nodes[subject]),
                     .evidence = xasprintf("Any other pointer to them is borrowed, or looks stale. "
                                           "Of them, %s were allocated while it was watched.",
                                           units_size(head->new_bytes).text),
                     .site = findings_site(evidence->heap.profile, stack),
                 });
}

void cause_held(struct findings *findings)
{
    const struct look *look = &findings->evidence->now;
    AUTO(freep) struct node *nodes = xcalloc(look->holders.count + 1, sizeof(*nodes));
    measure(findings->evidence, nodes);
    divide(look, nodes);
    for (uint32_t i = 1; i < look->holders.count; i++) {
        if (nodes[i].head == i && nodes[i].bulk)
            report(findings, nodes, i);
    }
}
