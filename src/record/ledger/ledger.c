#include "record/ledger/ledger.h"

#include "base/clock.h"
#include "bpf/sampling.h"
#include "record/ledger/estimate.h"

#define FIRST_STEP_NS (100 * NS_PER_MS)
#define SIZE_BITS (64 - SAMPLING_ORIGIN_BITS)
#define MAX_DETACHED 65536 // threads come and go, so now and then all are forgotten

struct block {
    uint64_t size : SIZE_BITS;
    uint64_t origin : SAMPLING_ORIGIN_BITS;
    uint32_t interval;
    uint32_t stack : 26;
    uint32_t rank : 6;
};

struct detached {
    uint64_t address;
    struct block block;
};

struct sweep {
    struct ledger *ledger;
    ledger_visitor *visit;
    void *context;
};

void ledger_init(struct ledger *ledger)
{
    *ledger = (struct ledger){
        .blocks = INTMAP_OF(struct block),
        .detached = INTMAP_OF(struct detached),
        .history_step_ns = FIRST_STEP_NS,
    };
}

void ledger_free(struct ledger *ledger)
{
    intern_free(&ledger->stack_ids);
    free(ledger->stacks.items);
    intmap_clear(&ledger->blocks);
    intmap_clear(&ledger->detached);
    origins_free(ledger->origins);
}

uint32_t ledger_stack(struct ledger *ledger, const uint32_t *words, size_t count)
{
    size_t bytes = count * sizeof(*words);
    if (ledger->stacks.count >= LEDGER_MAX_STACKS &&
        intern_find(&ledger->stack_ids, words, bytes) == INTERN_NONE)
        bytes = 0;
    uint32_t id = intern_add(&ledger->stack_ids, words, bytes);
    ledger->learnt_stacks += id == ledger->stacks.count || !bytes;
    if (id == ledger->stacks.count)
        VEC_PUSH(&ledger->stacks, {.account = {0}});
    ledger->stacks.items[id].last_use = ledger->learnt_stacks;
    return id;
}

void ledger_evict(struct ledger *ledger)
{
    if (ledger->stacks.count < LEDGER_MAX_STACKS / 8 * 7 ||
        ledger->learnt_stacks < ledger->next_eviction)
        return;
    ledger->next_eviction = ledger->learnt_stacks + LEDGER_MAX_STACKS / 16;

    // A block that realloc has in hand may yet come back.
    AUTO(freep) uint32_t *numbers = xcalloc(ledger->stacks.count, sizeof(*numbers));
    AUTO(vec_freep) VEC(struct block *) blocks = {0};
    size_t position = 0, kept = 0;
    for (struct block *block; (block = intmap_next(&ledger->blocks, &position));)
        VEC_PUSH(&blocks, block);
    position = 0;
    for (struct detached *last; (last = intmap_next(&ledger->detached, &position));)
        VEC_PUSH(&blocks, &last->block);
    VEC_FOREACH (block, &blocks) {
        if ((*block)->stack != LEDGER_NO_STACK)
            numbers[(*block)->stack] = true;
    }

    AUTO(intern_free) struct intern old_ids = TAKE_LEAVING(ledger->stack_ids, (struct intern){0});
    for (uint32_t id = 0; id < ledger->stacks.count; id++) {
        if (!numbers[id] &&
            ledger->learnt_stacks - ledger->stacks.items[id].last_use > LEDGER_MAX_STACKS / 4)
            continue;
        size_t bytes;
        const void *words = intern_get(&old_ids, id, &bytes);
        numbers[id] = intern_add(&ledger->stack_ids, words, bytes);
        ledger->stacks.items[kept++] = ledger->stacks.items[id];
    }
    ledger->evicted_stacks += (uint32_t)(ledger->stacks.count - kept);
    ledger->stacks.count = kept;
    VEC_FOREACH (block, &blocks) {
        if ((*block)->stack != LEDGER_NO_STACK)
            (*block)->stack = numbers[(*block)->stack];
    }
}

static double weight_of(const struct ledger *ledger, const struct block *block)
{
    uint64_t floor = ledger->floor_rank ? 1ULL << ledger->floor_rank : 0;
    return estimate_weight((double)block->size, MAX(block->interval, floor));
}

static void prepare_change(const struct ledger *ledger, struct ledger_stack *stack)
{
    stack->peak_bytes = ledger_peak_bytes(ledger, stack);
    stack->peak_number = ledger->peak_number;
}

static void note_peak(struct ledger *ledger)
{
    if (ledger->total.live_bytes > ledger->peak_bytes) {
        ledger->peak_bytes = ledger->total.live_bytes;
        ledger->peak_number++;
    }
}

// Adds a block to the live figures, or with a @sign of -1 takes it off.
static void book(struct ledger *ledger, const struct block *block, double sign)
{
    if (block->stack == LEDGER_NO_STACK)
        return;
    double size = (double)block->size, weight = weight_of(ledger, block);
    prepare_change(ledger, &ledger->stacks.items[block->stack]);

    struct ledger_account *accounts[] = {&ledger->total,
                                         &ledger->stacks.items[block->stack].account};
    for (size_t i = 0; i < ARRAY_SIZE(accounts); i++) {
        accounts[i]->live_blocks += sign * weight;
        accounts[i]->live_bytes += sign * weight * size;
        accounts[i]->live_variance += sign * weight * (weight - 1) * size * size;
    }
    note_peak(ledger);
}

static bool keep_block(struct ledger *ledger, uint64_t address, struct block block)
{
    // An address that is handed out again must have been freed.
    ledger_release(ledger, address);
    if (block.rank < ledger->floor_rank)
        return false;
    *(struct block *)intmap_insert(&ledger->blocks, address, NULL) = block;
    book(ledger, &block, 1);
    return true;
}

static void add_allocation(struct ledger_account *account, double weight, uint64_t size)
{
    account->alloc_blocks += weight;
    account->alloc_bytes += weight * (double)size;
}

static struct block block_of(const struct ledger_sample *sample)
{
    return (struct block){MIN(sample->size, (1ULL << SIZE_BITS) - 1), sample->origin,
                          (uint32_t)MIN(sample->interval, SAMPLING_MAX_INTERVAL), sample->stack,
                          MIN(sample->rank, SAMPLING_MAX_RANK)};
}

bool ledger_alloc(struct ledger *ledger, const struct ledger_sample *sample)
{
    struct block block = block_of(sample);
    double weight = estimate_weight((double)block.size, block.interval);
    if (ledger->origins && sample->address)
        origins_note_allocated(ledger->origins, block.origin, (double)block.size, weight);
    if (block.stack != LEDGER_NO_STACK) {
        struct ledger_stack *stack = &ledger->stacks.items[block.stack];
        bool is_alone = stack->account.alloc_blocks <= 0 || stack->origin == block.origin;
        stack->origin = is_alone ? block.origin : LEDGER_MANY_ORIGINS;
        add_allocation(&ledger->total, weight, block.size);
        add_allocation(&stack->account, weight, block.size);
    }
    return sample->address && keep_block(ledger, sample->address, block);
}

void ledger_keep(struct ledger *ledger, const struct ledger_sample *sample)
{
    keep_block(ledger, sample->address, block_of(sample));
}

static void add_live(struct ledger_account *sum, const struct ledger_account *account, double sign)
{
    sum->live_blocks += sign * account->live_blocks;
    sum->live_bytes += sign * account->live_bytes;
    sum->live_variance += sign * account->live_variance;
}

static void add_account(struct ledger_account *sum, struct ledger_account account, double sign)
{
    sum->alloc_blocks += sign * account.alloc_blocks;
    sum->alloc_bytes += sign * account.alloc_bytes;
    add_live(sum, &account, sign);
}

void ledger_clear_copied(struct ledger *ledger)
{
    VEC_FOREACH (stack, &ledger->stacks) {
        if (stack->copied_interval) {
            prepare_change(ledger, stack);
            add_account(&ledger->total, stack->account, -1);
            stack->account = (struct ledger_account){0};
        }
    }
}

void ledger_add_copied(struct ledger *ledger, uint32_t stack, uint64_t interval,
                       struct ledger_account account)
{
    struct ledger_stack *own = &ledger->stacks.items[stack];
    own->copied_interval = MAX(interval, 1);
    prepare_change(ledger, own);
    add_account(&own->account, account, 1);
    add_account(&ledger->total, account, 1);
    note_peak(ledger);
    own->any_freed = own->account.live_bytes < own->account.alloc_bytes;
}

void ledger_mark_base(struct ledger *ledger)
{
    ledger->base_bytes = ledger->total.live_bytes;
    VEC_FOREACH (stack, &ledger->stacks)
        stack->base_bytes = stack->account.live_bytes;
}

static void note_freed(struct ledger *ledger, const struct block *block)
{
    if (ledger->origins)
        origins_note_freed(ledger->origins, block->origin,
                           weight_of(ledger, block) * (double)block->size);
    if (block->stack != LEDGER_NO_STACK)
        ledger->stacks.items[block->stack].any_freed = true;
}

void ledger_release(struct ledger *ledger, uint64_t address)
{
    struct block *block = intmap_find(&ledger->blocks, address);
    if (block) {
        note_freed(ledger, block);
        book(ledger, block, -1);
        intmap_remove(&ledger->blocks, block);
    }
}

void ledger_detach(struct ledger *ledger, uint32_t tid, uint64_t address)
{
    if (ledger->detached.count >= MAX_DETACHED)
        intmap_clear(&ledger->detached);

    struct detached *last = intmap_insert(&ledger->detached, tid + 1ULL, NULL);
    const struct block *block = intmap_find(&ledger->blocks, address);
    *last = block ? (struct detached){address, *block} : (struct detached){0};
    ledger_release(ledger, address);
}

bool ledger_restore(struct ledger *ledger, uint32_t tid, uint64_t address)
{
    struct detached *last = intmap_find(&ledger->detached, tid + 1ULL);
    if (!last || !address || last->address != address)
        return false;
    last->address = 0;
    return keep_block(ledger, address, last->block);
}

static bool is_above_floor(void *context, uint64_t address, void *value)
{
    const struct sweep *sweep = context;
    bool above = ((const struct block *)value)->rank >= sweep->ledger->floor_rank;
    if (!above)
        sweep->visit(sweep->context, address);
    return above;
}

void ledger_thin(struct ledger *ledger, size_t keep, ledger_visitor *dropped, void *context)
{
    size_t by_rank[SAMPLING_MAX_RANK + 1] = {0}, position = 0, left = ledger->blocks.count;
    for (const struct block *block; (block = intmap_next(&ledger->blocks, &position));)
        by_rank[block->rank]++;
    while (left > keep && ledger->floor_rank < SAMPLING_MAX_RANK)
        left -= by_rank[ledger->floor_rank++];

    intmap_filter(&ledger->blocks, is_above_floor, &(struct sweep){ledger, dropped, context});
    ledger_settle(ledger, NULL, NULL);
}

static bool book_if_live(void *context, uint64_t address, void *value)
{
    const struct sweep *sweep = context;
    bool live = !sweep->visit || sweep->visit(sweep->context, address);
    if (live)
        book(sweep->ledger, value, 1);
    else
        note_freed(sweep->ledger, value);
    return live;
}

static void clear_live(struct ledger_account *account)
{
    account->live_blocks = account->live_bytes = account->live_variance = 0;
}

void ledger_settle(struct ledger *ledger, ledger_visitor *live, void *context)
{
    clear_live(&ledger->total);
    VEC_FOREACH (stack, &ledger->stacks) {
        prepare_change(ledger, stack);
        if (stack->copied_interval)
            add_live(&ledger->total, &stack->account, 1);
        else
            clear_live(&stack->account);
    }
    intmap_filter(&ledger->blocks, book_if_live, &(struct sweep){ledger, live, context});
}

uint64_t ledger_widest_interval(const struct ledger *ledger, const struct ledger_stack *stack,
                                uint64_t widest)
{
    if (stack->copied_interval)
        return stack->copied_interval;
    if (!ledger->origins || stack->origin == LEDGER_MANY_ORIGINS)
        return widest;
    return MIN(widest, origins_widest_interval(ledger->origins, stack->origin));
}

void ledger_list_blocks(const struct ledger *ledger, ledger_blocks *blocks)
{
    size_t position = 0;
    for (const struct block *block; (block = intmap_next(&ledger->blocks, &position));) {
        if (block->stack != LEDGER_NO_STACK)
            VEC_PUSH(blocks,
                     {intmap_key(block), block->size, block->stack, weight_of(ledger, block)});
    }
}

void ledger_note_time(struct ledger *ledger, uint64_t elapsed_ns)
{
    while (elapsed_ns >= (ledger->history_count + 1) * ledger->history_step_ns) {
        size_t count = ++ledger->history_count;
        VEC_FOREACH (stack, &ledger->stacks) {
            stack->history[count - 1] =
                (float)MAX(stack->account.live_bytes - stack->base_bytes, 0);
            for (size_t i = 0; count == LEDGER_HISTORY && i < count / 2; i++)
                stack->history[i] = stack->history[2 * i + 1];
        }
        if (count == LEDGER_HISTORY) {
            ledger->history_count /= 2;
            ledger->history_step_ns *= 2;
        }
    }
}
