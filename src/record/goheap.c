#include "record/goheap.h"

#include <math.h>

#include "base/clock.h"
#include "record/ledger/estimate.h"

#define POLL_REST_FACTOR 200

/** Of samples. */
struct tally {
    double allocs, live, pending;
};

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

// A recording may span only a collection or two, so what is pending cannot be left out. It is taken
// to survive as its bucket's earlier blocks did.
static struct tally tally_since(const struct bucket *bucket, struct bucket_counts base)
{
    uint64_t judged = minus(bucket->published.allocs, base.allocs);
    uint64_t kept = minus(judged, minus(bucket->published.frees, base.frees));
    uint64_t allocs = minus(bucket->published.allocs + bucket->pending.allocs, base.allocs);
    uint64_t frees = minus(bucket->published.frees + bucket->pending.frees, base.frees);
    double survival = judged ? (double)kept / (double)judged : 1;
    return (struct tally){(double)allocs,
                          fmin(round((double)allocs * survival), (double)minus(allocs, frees)),
                          (double)minus(allocs, judged)};
}

static struct tally tally_of(const struct goheap *heap, size_t index, bool all_pending)
{
    const struct bucket *bucket = &heap->buckets.list.items[index];
    if (heap->sees_only_new)
        return tally_since(bucket, index < heap->base.count ? heap->base.items[index]
                                                            : (struct bucket_counts){0});
    struct bucket_counts counts = buckets_shown(bucket, all_pending);
    return (struct tally){(double)counts.allocs, (double)(counts.allocs - counts.frees),
                          (double)bucket->pending.allocs};
}

static uint32_t ledger_stack_of(struct goheap *heap, uint32_t stack)
{
    while (heap->ledger_stacks.count <= stack)
        VEC_PUSH(&heap->ledger_stacks, LEDGER_NO_STACK);
    uint32_t *id = &heap->ledger_stacks.items[stack];
    if (*id == LEDGER_NO_STACK) {
        size_t bytes;
        const uint32_t *words = intern_get(&heap->buckets.stacks, stack, &bytes);
        *id = events_stack(heap->events, words, bytes / sizeof(*words) - 1, UNWIND_COMPLETE,
                           events_label(heap->events, "go"));
    }
    return *id;
}

static void book(struct goheap *heap)
{
    struct ledger *ledger = &heap->events->ledger;
    bool all_pending = buckets_all_pending(&heap->buckets);
    ledger_clear_copied(ledger);
    heap->samples = 0;
    heap->pending_bytes = 0;

    for (size_t i = 0; i < heap->buckets.list.count; i++) {
        const struct bucket *bucket = &heap->buckets.list.items[i];
        struct tally tally = tally_of(heap, i, all_pending);
        heap->pending_bytes += buckets_scale(bucket, tally.pending, heap->rate).bytes;
        if (tally.allocs <= 0)
            continue;
        struct bucket_estimate all = buckets_scale(bucket, tally.allocs, heap->rate);
        struct bucket_estimate live = buckets_scale(bucket, tally.live, heap->rate);
        double size = (double)bucket->block_bytes;
        double weight = heap->rate > 1 ? estimate_weight(size, heap->rate) : 1;
        ledger_add_copied(ledger, ledger_stack_of(heap, bucket->stack), heap->rate,
                          (struct ledger_account){all.blocks, all.bytes, live.blocks, live.bytes,
                                                  live.bytes * (weight - 1) * size});
        heap->samples += (uint64_t)tally.allocs;
    }
}

static struct error *turn_on(struct goheap *heap)
{
    if (heap->options.at_once && !heap->buckets.rate)
        return error_new(ERR_UNSUPPORTED,
                         "its heap sampling is off, as in any Go program that does not import the "
                         "profiler; with a --duration above 0, heapsnap turns it on for that long");
    heap->sees_only_new = true;
    if (heap->options.at_once)
        return NULL;

    VEC_FOREACH (bucket, &heap->buckets.list)
        VEC_PUSH(&heap->base, {bucket->published.allocs + bucket->pending.allocs,
                               bucket->published.frees + bucket->pending.frees});
    TRY(error_wrap(sampler_start(heap->go.process, heap->buckets.rate_addr, heap->options.interval,
                                 &heap->sampler),
                   "cannot turn its heap sampling on"));
    heap->buckets.rate = golang_word(&heap->go, heap->buckets.rate_addr);
    VEC_FOREACH (stack, &heap->events->ledger.stacks)
        stack->base_bytes = 0;
    heap->events->ledger.base_bytes = 0;
    return NULL;
}

// A program that has only just started turns its sampling off later.
static struct error *take_reading(struct goheap *heap)
{
    struct buckets *buckets = &heap->buckets;
    TRY(buckets_read(buckets, heap->events->unwinder));
    if (!heap->sees_only_new && (!buckets->rate || sampler_is_ours(buckets->rate)))
        TRY(turn_on(heap));
    heap->rate = buckets->rate ? buckets->rate : heap->rate;

    uint64_t collected_ns = golang_word(&heap->go, buckets->last_collection_addr);
    heap->collection_age_ns = collected_ns ? minus(clock_now_ns(), collected_ns) : 0;
    book(heap);
    return NULL;
}

struct error *goheap_start(struct events *events, const struct module *program,
                           const struct goheap_options *options, struct goheap **ret)
{
    AUTO(goheap_freep) struct goheap *heap = xzalloc(sizeof(*heap));
    heap->events = events;
    heap->options = *options;
    TRY(golang_open_process(events->modules->process, program, &heap->go));
    TRY(buckets_open(&heap->go, &heap->buckets));
    TRY(take_reading(heap));
    heap->first_collections = heap->buckets.collections;
    ledger_mark_base(&events->ledger);
    *ret = TAKE(heap);
    return NULL;
}

struct error *goheap_poll(struct goheap *heap, bool now)
{
    if (heap->options.at_once || (!now && clock_now_ns() < heap->next_poll_ns))
        return NULL;
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    AUTO(error_freep) struct error *err = take_reading(heap);
    heap->next_poll_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * POLL_REST_FACTOR;
    return process_memory_gone(heap->go.process) ? NULL : TAKE(err);
}

void goheap_stop(struct goheap *heap)
{
    sampler_stop(TAKE(heap->sampler));
}

void goheap_free(struct goheap *heap)
{
    if (!heap)
        return;
    goheap_stop(heap);
    buckets_free(&heap->buckets);
    golang_close(&heap->go);
    free(heap->ledger_stacks.items);
    free(heap->base.items);
    free(heap);
}
