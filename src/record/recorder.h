// One recording of one process, from attaching to letting go.
//
//     engine -> collector -> intake -> ledger
//        ^                     |
//        +------- pacer <------+
//
// A Go program's own heap goes straight into the ledger. Without cgo it has no engine or collector.
#pragma once

#include "image/live.h"
#include "profile/labels.h"
#include "record/allocator/pool.h"
#include "record/goheap.h"
#include "record/overhead.h"
#include "record/type.h"

#define RECORD_SAMPLE_AUTO UINT64_MAX

struct record_options {
    enum record_type type;
    uint64_t frequency;              // of CPU samples, in Hz
    bool at_once;                    // one reading of a Go program's heap, and no recording
    const struct engine_ops *engine; // NULL: the gate where it is safe, else probes
    uint64_t interval;               // bytes; 0 for every block, or RECORD_SAMPLE_AUTO
    uint64_t duration_ns;            // 0 for no limit
    double max_overhead;             // a fraction; 1 for no limit
    struct live_pausing pausing;
    uint64_t stack_bytes; // 0 to adapt
    uint64_t seed;
    struct pool pool; // if it has functions, they are recorded in place of malloc
    struct labels labels;
    bool is_one_of_many; // so it takes less kernel memory
    bool is_continuous;  // so it forgets idle stacks, and waits for its predecessor to let go
};

enum record_end {
    RECORD_RUNNING,
    RECORD_TIME_UP,
    RECORD_INTERRUPTED,
    RECORD_TARGET_EXITED,
    RECORD_TARGET_EXECED,
    RECORD_TOO_COSTLY,
    RECORD_FAILED,
};

/** Callers may read it, but change it only through the functions below. */
struct recorder {
    const struct process *process;
    struct record_options options;
    struct modules *modules;
    struct loader loader;
    struct allocator allocator;
    struct goheap *go;           // NULL unless a Go heap is recorded
    char *method;                // such as "glibc, gate engine"
    struct collector *collector; // NULL if that is all
    const struct engine_ops *engine_ops;
    struct engine *engine; // NULL once stopped
    struct events events;
    struct pacer pacer;
    struct sampling_plan plan;

    int wake_fd; // the caller may set it: a step ends when it is readable
    bool is_settled;
    bool has_fallen_back; // to probes, which nobody asked for
    bool has_left_gate;   // since it could not be taken out
    enum record_end end;
    struct error *failure; // with RECORD_FAILED
    string_list warnings;

    uint64_t started_ns, started_wall_ns, started_cpu_ns;
    uint64_t elapsed_ns, cpu_ns, own_cpu_ns;
    uint64_t wake_ns, next_tick_ns, next_reconcile_ns, reconciled_frees;
    uint64_t kernel_bytes, next_budget_ns;
    struct pause_limit pauses;
    uint64_t first_rss_bytes, last_rss_bytes;
    uint64_t first_data_bytes, last_data_bytes;
    struct engine_status status;
    struct collector_counters counters;
    struct overhead overhead;
};

/** Attaches. From its return on, nothing is missed. @process is borrowed. */
MUST_CHECK struct error *recorder_start(const struct process *process,
                                        const struct record_options *options,
                                        struct recorder **ret);

/** Records for a tenth of a second at most. Sets recorder->end when the recording is over, as it
 *  is once @interrupt_fd is readable. */
void recorder_step(struct recorder *recorder, int interrupt_fd);

/** Makes the steps end no later than @elapsed_ns into the recording, until that has passed. */
void recorder_wake_at(struct recorder *recorder, uint64_t elapsed_ns);

/** Brings the ledger, the clocks and the RSS up to this moment, for a capture. */
void recorder_catch_up(struct recorder *recorder);

bool recorder_has_samples(const struct recorder *recorder);

/** Takes no more events, and reads the last ones. */
void recorder_settle(struct recorder *recorder);

/** Settles, and lets go of the process, unless that is done. What goes wrong becomes a warning. */
void recorder_stop(struct recorder *recorder);

/** Stops first, if need be. */
void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)
