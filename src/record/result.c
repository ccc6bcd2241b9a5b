#include "record/result.h"

#include <math.h>

#include "record/estimate.h"

static double margin_of(const struct intake *intake, const struct ledger_account *account)
{
    uint32_t floor_rank = intake->ledger.floor_rank;
    uint64_t widest = MAX(intake->widest_interval, floor_rank ? 1ULL << floor_rank : 0);
    return estimate_margin(account->live_bytes, account->live_blocks, account->live_variance,
                           widest);
}

static struct result_stack describe_stack(const struct intake *intake,
                                          const struct ledger_stack *stack)
{
    struct result_stack facts = {
        .margin_bytes = margin_of(intake, &stack->account),
        .history_count = intake->ledger.history_count + 1,
    };
    if (stack->any_freed)
        facts.freed_share = 1 - stack->account.live_bytes / fmax(stack->account.alloc_bytes, 1);
    memcpy(facts.history, stack->history, sizeof(facts.history));
    facts.history[facts.history_count - 1] = (float)stack->account.live_bytes;
    facts.trend = trend_classify(facts.history, facts.history_count);
    return facts;
}

void result_build(const struct recorder *recorder, struct profile *profile, struct result *ret)
{
    const struct intake *intake = &recorder->intake;
    *ret = (struct result){
        .profile = profile,
        .margin_bytes = margin_of(intake, &intake->ledger.total),
    };
    VEC_FOREACH (stack, &intake->ledger.stacks)
        VEC_PUSH(&ret->stacks, describe_stack(intake, stack));
}

void result_free(struct result *result)
{
    profile_free(result->profile);
    free(result->stacks.items);
}
