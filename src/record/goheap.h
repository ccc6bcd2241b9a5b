// The Go heap of a recording: copies the runtime's own profile into the ledger as time goes by.
#pragma once

#include "record/ledger/events.h"
#include "runtime/go/buckets.h"
#include "runtime/go/sampler.h"

struct goheap_options {
    uint64_t interval; // to set, if sampling is off
    bool at_once;      // one reading, and no change to the process
};

/** Callers may read it. */
struct goheap {
    struct golang go;
    struct buckets buckets;
    struct events *events;
    struct goheap_options options;
    index_list ledger_stacks; // by the buckets' stack

    struct sampler *sampler;
    bool sees_only_new;             // its sampling had been off
    VEC(struct bucket_counts) base; // of each bucket, when that was turned on
    uint64_t rate;                  // the last that was not 0

    uint64_t samples;
    double pending_bytes; // allocated, and not yet judged by a collection
    uint32_t first_collections;
    uint64_t collection_age_ns; // at the last reading; 0 if unknown
    uint64_t next_poll_ns;
};

/** Takes the first reading, from which growth is counted. @events is borrowed. */
MUST_CHECK struct error *goheap_start(struct events *events, const struct module *program,
                                      const struct goheap_options *options, struct goheap **ret);

/** Reads the profile again. Unless @now, that gets only a small share of the time. The process's
 *  exit is no failure: the last reading stands. */
MUST_CHECK struct error *goheap_poll(struct goheap *heap, bool now);

/** Turns sampling off again, if it was turned on. */
void goheap_stop(struct goheap *heap);

void goheap_free(struct goheap *heap);
DEFINE_CLEANUP(struct goheap *, goheap_free)
