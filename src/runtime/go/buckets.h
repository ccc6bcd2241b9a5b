// The heap profile that Go's runtime keeps: a bucket for each stack and block size. Buckets are
// never freed and only their counters change, so they can be read while the program runs.
//
// The runtime publishes an allocation only once a collection has had the chance to free it. Until
// then it is pending.
#pragma once

#include "runtime/go/golang.h"
#include "symbol/unwind.h"

/** Of samples. */
struct bucket_counts {
    uint64_t allocs, frees;
};

struct bucket {
    uint64_t addr, counters_addr;
    uint64_t block_bytes;
    uint32_t stack; // in `stacks`
    struct bucket_counts published, pending;
};

struct buckets {
    const struct golang *go;
    uint64_t list_addr, cycle_addr, rate_addr;
    uint64_t last_collection_addr; // may be 0

    VEC(struct bucket) list; // the oldest first
    struct intern stacks;    // an unwinder's frames, innermost first, and then UNWIND_COMPLETE
    struct intmap places;    // what is known of a return address
    VEC(uint64_t) callers;   // backs that
    uint32_t collections;    // that had run at the last reading
    uint64_t rate;           // mean bytes between samples; 0 if sampling is off
};

/** Finds the runtime's variables. @buckets starts as all zeros, and borrows @go. */
MUST_CHECK struct error *buckets_open(const struct golang *go, struct buckets *buckets);
void buckets_free(struct buckets *buckets);

/** Adds the new buckets, and reads all counters. Fails with ERR_UNSUPPORTED if the data is not what
 *  it should be, as when the process has gone; the last reading then stands. */
MUST_CHECK struct error *buckets_read(struct buckets *buckets, struct unwinder *unwinder);

/** Whether nothing has been published, in which case Go shows what is pending instead. */
bool buckets_all_pending(const struct buckets *buckets);

struct bucket_estimate {
    double blocks, bytes;
};

/** What @samples of @bucket stand for, rounded as Go rounds it. */
struct bucket_estimate buckets_scale(const struct bucket *bucket, double samples, uint64_t rate);

/** What Go's own profile has for @bucket, given buckets_all_pending(). */
struct bucket_counts buckets_shown(const struct bucket *bucket, bool all_pending);
