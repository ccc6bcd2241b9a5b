// The mappings that were made during a recording and are still there, kept in step with a ledger.
// Each is a block of that, and one that is cut in two becomes two.
#pragma once

#include "base/range.h"
#include "process/maps.h"
#include "record/ledger/ledger.h"

#define MMAPS_MAX 1000000

/** A system call that has succeeded. */
struct mmaps_call {
    uint32_t tid;
    uint64_t number, args[4], result;
};

struct mmaps {
    struct ledger *ledger; // borrowed
    void *tree;
    size_t count;
    uint64_t clock;      // counts the mappings made
    struct intmap begun; // the clock at the start of each thread's call
    uint64_t heap_end;   // where brk stands, as a page boundary
    uint64_t unfollowed; // mappings past MMAPS_MAX
};

void mmaps_init(struct mmaps *mmaps, struct ledger *ledger);
void mmaps_free(struct mmaps *mmaps);

/** Thread @tid has begun a call that may unmap. It cannot unmap what is mapped from now on. */
void mmaps_begin(struct mmaps *mmaps, uint32_t tid);

/** What @call has mapped, which may be nothing. */
struct range mmaps_mapped_by(const struct mmaps *mmaps, const struct mmaps_call *call);

/** "anonymous", "shared", "file", "reserved", "remapped" or "brk". */
const char *mmaps_kind_of(const struct mmaps_call *call);

/** Takes off what @call has unmapped, and books what it has mapped to @stack. */
void mmaps_apply(struct mmaps *mmaps, const struct mmaps_call *call, uint32_t stack);

/** Takes off whatever is not in @maps. */
void mmaps_reconcile(struct mmaps *mmaps, const struct maps *maps);
