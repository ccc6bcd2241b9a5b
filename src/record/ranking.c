#include "record/ranking.h"

#define NOTABLE_BYTES (256.0 * KIB) // of RSS

static int compare_ranked(const void *left, const void *right)
{
    const struct result_stack *a = left, *b = right;
    if (ranking_lost_bytes(a) != ranking_lost_bytes(b))
        return COMPARE(ranking_lost_bytes(b), ranking_lost_bytes(a));
    int order = COMPARE(ranking_growth(b), ranking_growth(a));
    if (!order)
        order = COMPARE(ranking_value(b, HEAP_LIVE_BYTES), ranking_value(a, HEAP_LIVE_BYTES));
    return order ? order : COMPARE(a->sample, b->sample);
}

void ranking_build(const struct result *result, ranking *stacks)
{
    VEC_FOREACH (stack, &result->stacks) {
        if (stack->sample->values[HEAP_LIVE_BLOCKS] > 0)
            VEC_PUSH(stacks, *stack);
    }
    VEC_SORT(stacks, compare_ranked);
}

// A recording sees new blocks come, but not the older ones go that they replace. So in a steady
// process too what it holds grows, unless the process as a whole is seen not to.
static bool is_borne_out(const struct session *session, const struct result_stack *stack)
{
    double resident =
        (double)session->meter.last_rss_bytes - (double)session->meter.first_rss_bytes;
    const struct ledger *ledger = &session->events.ledger;
    bool sees_older = session->attachment.go && !session->attachment.go->sees_only_new;
    if (sees_older && notes_sees_ends(session))
        return true;
    if (stack->freed_share <= 0)
        return resident >= ranking_growth(stack) / 2;
    return resident >= fmax((ledger->total.live_bytes - ledger->base_bytes) / 2, NOTABLE_BYTES) &&
           ranking_growth(stack) >= resident / 8;
}

// A recording cannot prove a leak, but can point at what keeps growing.
const struct result_stack *ranking_find_suspect(const struct session *session,
                                                const ranking *stacks)
{
    if (stacks->count && ranking_lost_bytes(stacks->items) > 0)
        return stacks->items;
    const struct result_stack *best = NULL;
    double best_score = 0;
    VEC_FOREACH (stack, stacks) {
        enum trend trend = stack->trend;
        if ((trend != TREND_STEADY && trend != TREND_RISING) ||
            ranking_growth(stack) <= stack->margin_bytes || !is_borne_out(session, stack))
            continue;
        // A cache that is filling up frees much of what it allocates, and a leak often nothing.
        double kept = 1 - stack->freed_share;
        double score = ranking_growth(stack) * fmax(kept * kept, 0.01);
        if (score > best_score) {
            best = stack;
            best_score = score;
        }
    }
    return best;
}
