// Turns the collector's events into entries in the ledger: unwinds each sample, drops those of
// inner calls, and follows the loader.
#pragma once

#include "record/engine.h"
#include "record/ledger.h"
#include "record/pacer.h"
#include "record/spans.h"
#include "symbol/unwind.h"

#define INTAKE_NO_LABEL 0
#define INTAKE_LABEL_SHIFT 8
#define INTAKE_GOROUTINES 64

/** A stack in the ledger is its frames, innermost first, and then a word with its
 *  `enum unwind_end` and, above INTAKE_LABEL_SHIFT, its label. */
struct intake {
    // Borrowed.
    struct modules *modules;
    const struct allocator *allocator;
    struct collector *collector;
    struct pacer *pacer;

    struct unwinder *unwinder;
    struct ledger ledger;
    size_t max_live;
    bool follows_loader; // load events can be relied on
    uint64_t next_scan_ns;
    VEC(uint64_t) dropped; // blocks that the ledger has let go and the kernel still lists
    struct intern labels;  // a label is its text's id plus one
    uint32_t alloc_label;
    uint64_t tick_ns;
    struct spans spans;
    struct goroutine_event *goroutines[INTAKE_GOROUTINES]; // that wait for their samples, by thread

    bool is_out_of_time; // so all but frees are only counted
    uint64_t samples, event_bytes, unread_events;
    uint64_t samples_by_end[UNWIND_TOO_DEEP + 1];
    uint64_t samples_by_interval[SAMPLING_MAX_RANK + 2]; // exact, then by powers of two
    double interval_sums[SAMPLING_MAX_RANK + 2];
    uint64_t widest_interval;
};

/** The borrowed members are set by the caller, before the first event. */
void intake_init(struct intake *intake, struct modules *modules, size_t max_live);
void intake_free(struct intake *intake);

/** A collector_handler whose context is a `struct intake`. */
void intake_event(void *context, const struct event *event, size_t bytes);

uint32_t intake_label(struct intake *intake, const char *text);

/** The number in the ledger of the stack with these @frames. */
uint32_t intake_stack(struct intake *intake, const uint32_t *frames, size_t count,
                      enum unwind_end end, uint32_t label);

/** The same for a stack of thread @tid, or LEDGER_NO_STACK for that of an inner call. */
uint32_t intake_unwind(struct intake *intake, uint32_t tid, struct registers regs,
                       struct stack_window stack, uint32_t label);

/** Enters a sample that was drawn by the plan. */
void intake_book(struct intake *intake, struct ledger_sample entry);

/** Looks at the mappings afresh, unless that was done too lately. Tells whether it did. */
bool intake_scan_modules(struct intake *intake);

/** Drops at least a quarter of the live samples. */
void intake_thin(struct intake *intake);

/** Takes dropped samples off the kernel's list until @deadline_ns. All at once would take long
 *  enough for the ring to overflow. */
void intake_forget(struct intake *intake, uint64_t deadline_ns);

/** Checks the ledger against the kernel's list of live samples. */
void intake_reconcile(struct intake *intake);

/** The interval at which most samples were drawn. */
uint64_t intake_usual_interval(const struct intake *intake);
