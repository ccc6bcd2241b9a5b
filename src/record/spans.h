// The mappings that were made during a recording and are still there, kept in step with a ledger.
// Each is a block of that, and one that is cut in two becomes two.
#pragma once

#include "base/range.h"
#include "process/maps.h"
#include "record/ledger.h"

#define SPANS_MAX 1000000

/** A system call that has succeeded. */
struct spans_call {
    uint32_t tid;
    uint64_t number, args[4], result;
};

struct spans {
    struct ledger *ledger; // borrowed
    void *tree;
    size_t count;
    uint64_t clock;      // counts the mappings made
    struct intmap begun; // the clock at the start of each thread's call
    uint64_t heap_end;   // where brk stands, as a page boundary
    uint64_t unfollowed; // mappings past SPANS_MAX
};

void spans_init(struct spans *spans, struct ledger *ledger);
void spans_free(struct spans *spans);

/** Thread @tid has begun a call that may unmap. It cannot unmap what is mapped from now on. */
void spans_begin(struct spans *spans, uint32_t tid);

/** What @call has mapped, which may be nothing. */
struct range spans_mapped_by(const struct spans *spans, const struct spans_call *call);

/** "anonymous", "shared", "file", "reserved", "remapped" or "brk". */
const char *spans_kind_of(const struct spans_call *call);

/** Takes off what @call has unmapped, and books what it has mapped to @stack. */
void spans_apply(struct spans *spans, const struct spans_call *call, uint32_t stack);

/** Takes off whatever is not in @maps. */
void spans_reconcile(struct spans *spans, const struct maps *maps);
