#include "record/spans.h"

#include <search.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "bpf/sampling.h"

#define MAX_THREADS 65536 // calls that fail are never ended, so now and then all are forgotten

struct span {
    struct range range;
    uint64_t made_at;
    uint32_t stack;
};

void spans_init(struct spans *spans, struct ledger *ledger)
{
    *spans = (struct spans){.ledger = ledger, .begun = INTMAP_OF(uint64_t)};
}

void spans_free(struct spans *spans)
{
    tdestroy(spans->tree, free);
    intmap_clear(&spans->begun);
}

// Ranges that overlap are equal.
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct ledger_sample sample_of(struct span span)
{
    // Address 0 can be mapped, but is no key.
    return (struct ledger_sample){span.range.start + 1, span.range.end - span.range.start, 0,
                                  SAMPLING_MAX_RANK, span.stack};
}

static void insert(struct spans *spans, struct span span)
{
    if (span.range.start >= span.range.end)
        return;
    if (spans->count >= SPANS_MAX) {
        spans->unfollowed++;
        return;
    }
    struct span *copy = xzalloc(sizeof(*copy));
    *copy = span;
    if (!tsearch(copy, &spans->tree, compare_ranges))
        alloc_fail();
    spans->count++;
    struct ledger_sample sample = sample_of(span);
    ledger_keep(spans->ledger, &sample);
}

static void unmap(struct spans *spans, struct range range, uint64_t made_by)
{
    AUTO(vec_freep) range_list rest = {0};
    for (VEC_PUSH(&rest, range); rest.count;) {
        struct range part = rest.items[--rest.count];
        struct span **node =
            part.start < part.end ? tfind(&part, &spans->tree, compare_ranges) : NULL;
        if (!node)
            continue;
        struct span *found = *node, span = *found;
        VEC_PUSH(&rest, {part.start, span.range.start});
        VEC_PUSH(&rest, {span.range.end, part.end});
        if (span.made_at > made_by)
            continue;

        tdelete(found, &spans->tree, compare_ranges);
        free(found);
        spans->count--;
        ledger_release(spans->ledger, sample_of(span).address);
        insert(spans, (struct span){{span.range.start, part.start}, span.made_at, span.stack});
        insert(spans, (struct span){{part.end, span.range.end}, span.made_at, span.stack});
    }
}

void spans_begin(struct spans *spans, uint32_t tid)
{
    if (spans->begun.count >= MAX_THREADS)
        intmap_clear(&spans->begun);
    *(uint64_t *)intmap_insert(&spans->begun, tid + 1ULL, NULL) = spans->clock;
}

static struct range pages(uint64_t start, uint64_t bytes)
{
    return (struct range){start, start + ALIGN_UP(bytes, PAGE_BYTES)};
}

struct range spans_mapped_by(const struct spans *spans, const struct spans_call *call)
{
    switch (call->number) {
    case SYS_mmap:
        return pages(call->result, call->args[1]);
    case SYS_mremap:
        return pages(call->result, call->args[2]);
    case SYS_brk:
        return (struct range){spans->heap_end,
                              MAX(ALIGN_UP(call->result, PAGE_BYTES), spans->heap_end)};
    default:
        return (struct range){0};
    }
}

static struct range unmapped_by(const struct spans *spans, const struct spans_call *call)
{
    if (call->number == SYS_brk)
        return (struct range){ALIGN_UP(call->result, PAGE_BYTES), spans->heap_end};
    if (call->number == SYS_munmap ||
        (call->number == SYS_mremap && !(call->args[3] & MREMAP_DONTUNMAP)))
        return pages(call->args[0], call->args[1]);
    return (struct range){0};
}

const char *spans_kind_of(const struct spans_call *call)
{
    if (call->number != SYS_mmap)
        return call->number == SYS_brk ? "brk" : "remapped";
    if (call->args[2] == PROT_NONE)
        return "reserved";
    if (!(call->args[3] & MAP_ANONYMOUS))
        return "file";
    return call->args[3] & MAP_SHARED ? "shared" : "anonymous";
}

void spans_apply(struct spans *spans, const struct spans_call *call, uint32_t stack)
{
    struct range mapped = spans_mapped_by(spans, call);
    uint64_t *begun = intmap_find(&spans->begun, call->tid + 1ULL);
    unmap(spans, unmapped_by(spans, call), begun ? *begun : spans->clock);
    if (begun)
        intmap_remove(&spans->begun, begun);
    if (call->number == SYS_brk)
        spans->heap_end = ALIGN_UP(call->result, PAGE_BYTES);
    if (mapped.start >= mapped.end)
        return;

    unmap(spans, mapped, spans->clock);
    struct span span = {mapped, ++spans->clock, stack};
    struct ledger_sample counted = sample_of(span);
    counted.address = 0;
    ledger_alloc(spans->ledger, &counted);
    insert(spans, span);
}

void spans_reconcile(struct spans *spans, const struct maps *maps)
{
    uint64_t addr = 0;
    VEC_FOREACH (mapping, &maps->list) {
        unmap(spans, (struct range){addr, mapping->start}, spans->clock);
        addr = mapping->end;
    }
    if (maps->list.count)
        unmap(spans, (struct range){addr, UINT64_MAX}, spans->clock);
}
