#include "record/intake.h"

#include <string.h>

#include "base/clock.h"
#include "record/estimate.h"
#include "record/traces.h"

#define MAX_LABELS 65536

// Code that no module covers, as a JIT's, prompts a look at the mappings. That gets this share of
// the time at most.
#define SCAN_REST_FACTOR 100

void intake_init(struct intake *intake, struct modules *modules, size_t max_live)
{
    *intake = (struct intake){
        .modules = modules,
        .unwinder = unwinder_new(modules),
        .max_live = max_live,
    };
    ledger_init(&intake->ledger);
    spans_init(&intake->spans, &intake->ledger);
}

void intake_free(struct intake *intake)
{
    unwinder_free(intake->unwinder);
    ledger_free(&intake->ledger);
    free(intake->dropped.items);
    intern_free(&intake->labels);
    spans_free(&intake->spans);
    for (size_t i = 0; i < INTAKE_GOROUTINES; i++)
        free(intake->goroutines[i]);
}

static struct registers registers_of(const struct caller_regs *caller)
{
    struct registers regs = {0};
    registers_set(&regs, REGISTER_PC, caller->ip);
    registers_set(&regs, REGISTER_SP, caller->sp);
    registers_set(&regs, REGISTER_BP, caller->bp);
    registers_set(&regs, REGISTER_BX, caller->bx);
    registers_set(&regs, REGISTER_R12, caller->r12);
    registers_set(&regs, REGISTER_R13, caller->r13);
    registers_set(&regs, REGISTER_R14, caller->r14);
    registers_set(&regs, REGISTER_R15, caller->r15);
    return regs;
}

// Whether the allocator called itself, with nothing of the program's in between.
static bool is_inner_call(const struct intake *intake, const struct backtrace *trace)
{
    if (!trace->met_gate)
        return false;
    for (size_t i = 0; i < trace->gated_count; i++) {
        const struct frame *frame = unwinder_frame(intake->unwinder, trace->frames[i]);
        if (!allocator_lives_in(intake->allocator, frame->binary) || frame->rule.signal_frame)
            return false;
    }
    return true;
}

bool intake_scan_modules(struct intake *intake)
{
    uint64_t started_ns = clock_now_ns();
    if (started_ns < intake->next_scan_ns)
        return false;
    bool failed = error_failed(modules_scan(intake->modules, !intake->follows_loader));
    intake->next_scan_ns = started_ns + (clock_now_ns() - started_ns) * SCAN_REST_FACTOR;
    return !failed;
}

static void count_sample(struct intake *intake, uint64_t interval)
{
    size_t class = interval ? 1 + sampling_log2(interval) : 0;
    intake->samples++;
    intake->samples_by_interval[class]++;
    intake->interval_sums[class] += (double)interval;
    intake->widest_interval = MAX(intake->widest_interval, interval);
}

uint32_t intake_label(struct intake *intake, const char *text)
{
    if (intern_count(&intake->labels) >= MAX_LABELS &&
        intern_find(&intake->labels, text, strlen(text)) == INTERN_NONE)
        text = "[too many names]";
    return intern_add(&intake->labels, text, strlen(text)) + 1;
}

uint32_t intake_stack(struct intake *intake, const uint32_t *frames, size_t count,
                      enum unwind_end end, uint32_t label)
{
    uint32_t words[UNWIND_MAX_FRAMES + 1];
    count = MIN(count, UNWIND_MAX_FRAMES);
    memcpy(words, frames, count * sizeof(*words));
    words[count] = end | label << INTAKE_LABEL_SHIFT;
    return ledger_stack(&intake->ledger, words, count + 1);
}

static void take_goroutine(struct intake *intake, const struct goroutine_event *event)
{
    struct goroutine_event **slot = &intake->goroutines[event->head.tid % INTAKE_GOROUTINES];
    if (!*slot)
        *slot = xzalloc(sizeof(**slot));
    **slot = *event;
}

static bool read_goroutine(void *context, uint64_t addr, uint64_t *ret)
{
    const struct goroutine_event *event = context;
    uint64_t offset = addr - event->stack_addr, bytes = MIN(event->stack_bytes, GOROUTINE_BYTES);
    if (offset > bytes || bytes - offset < sizeof(*ret))
        return false;
    memcpy(ret, event->stack + offset, sizeof(*ret));
    return true;
}

uint32_t intake_unwind(struct intake *intake, uint32_t tid, struct registers regs,
                       struct stack_window stack, uint32_t label)
{
    struct goroutine_event *goroutine = intake->goroutines[tid % INTAKE_GOROUTINES];
    if (goroutine && goroutine->head.tid == tid &&
        goroutine->head.address == regs.values[REGISTER_SP]) {
        goroutine->head.tid = 0;
        stack.read_rest = read_goroutine;
        stack.context = goroutine;
    }

    struct backtrace trace;
    unwinder_walk(intake->unwinder, regs, &stack, &trace);
    if (is_inner_call(intake, &trace))
        return LEDGER_NO_STACK;
    if (trace.left_modules && intake_scan_modules(intake))
        unwinder_walk(intake->unwinder, regs, &stack, &trace);
    intake->samples_by_end[trace.end]++;
    return intake_stack(intake, trace.frames, trace.count, trace.end, label);
}

static bool forget(void *context, uint64_t address)
{
    struct intake *intake = context;
    VEC_PUSH(&intake->dropped, address);
    return false;
}

void intake_forget(struct intake *intake, uint64_t deadline_ns)
{
    while (intake->dropped.count && clock_now_ns() < deadline_ns)
        collector_forget(intake->collector, intake->dropped.items[--intake->dropped.count],
                         intake->ledger.floor_rank);
}

void intake_book(struct intake *intake, struct ledger_sample entry)
{
    entry.interval = MIN(entry.interval, SAMPLING_MAX_INTERVAL);
    if (entry.stack != LEDGER_NO_STACK)
        count_sample(intake, entry.interval);
    if (intake->pacer)
        pacer_observe(intake->pacer, entry.size,
                      estimate_weight((double)entry.size, entry.interval));

    if (!ledger_alloc(&intake->ledger, &entry))
        forget(intake, entry.address);
    if (intake->ledger.blocks.count > intake->max_live)
        intake_thin(intake);
}

static void take_alloc(struct intake *intake, const struct alloc_event *event)
{
    struct stack_window stack = {
        .addr = event->stack_addr, .size = event->stack_bytes, .bytes = event->stack};
    intake_book(intake, (struct ledger_sample){
                            .address = event->head.address,
                            .size = event->sample.size,
                            .interval = event->sample.interval,
                            .rank = (uint32_t)event->sample.rank,
                            .stack = intake_unwind(intake, event->head.tid,
                                                   registers_of(&event->sample.regs), stack,
                                                   intake->alloc_label),
                        });
}

static void take_load(struct intake *intake, const struct load_event *event)
{
    AUTO(freep) char *path = xstrndup(event->name, sizeof(event->name));
    modules_load(intake->modules,
                 &(struct loaded_object){event->head.address, event->dynamic_addr, path,
                                         event->header, sizeof(event->header)});
}

static void take_objects(struct intake *intake, const struct objects_event *event)
{
    if (event->head.address < MAX_OBJECTS)
        modules_keep_listed(intake->modules, (const uint64_t *)event->dynamic_addrs,
                            event->head.address);
    else
        intake->follows_loader = false;
}

void intake_event(void *context, const struct event *event, size_t bytes)
{
    struct intake *intake = context;
    intake->event_bytes += bytes;

    if (intake->is_out_of_time && event->kind != EVENT_FREE) {
        intake->unread_events++;
        return;
    }
    switch (event->kind) {
    case EVENT_ALLOC:
        take_alloc(intake, (const struct alloc_event *)event);
        break;
    case EVENT_FREE:
        ledger_release(&intake->ledger, event->address);
        break;
    case EVENT_DETACH:
        ledger_detach(&intake->ledger, event->tid, event->address);
        break;
    case EVENT_RESTORE:
        ledger_restore(&intake->ledger, event->tid, event->address);
        break;
    case EVENT_LOAD:
        take_load(intake, (const struct load_event *)event);
        break;
    case EVENT_OBJECTS:
        take_objects(intake, (const struct objects_event *)event);
        break;
    case EVENT_GOROUTINE:
        take_goroutine(intake, (const struct goroutine_event *)event);
        break;
    case EVENT_TICK:
    case EVENT_FAULT:
    case EVENT_MAPPED:
    case EVENT_UNMAPPED:
        traces_take(intake, (const struct trace_event *)event);
        break;
    case EVENT_UNMAPPING:
        spans_begin(&intake->spans, event->tid);
        break;
    default:
        break;
    }
}

void intake_thin(struct intake *intake)
{
    struct ledger *ledger = &intake->ledger;
    ledger_thin(ledger, ledger->blocks.count / 4 * 3, forget, intake);
}

static bool is_live(void *collector, uint64_t address)
{
    return collector_is_live(collector, address);
}

void intake_reconcile(struct intake *intake)
{
    if (intake->spans.count)
        traces_reconcile(intake);
    else
        ledger_settle(&intake->ledger, is_live, intake->collector);
}

uint64_t intake_usual_interval(const struct intake *intake)
{
    size_t usual = 0;
    for (size_t class = 0; class < ARRAY_SIZE(intake->samples_by_interval); class ++) {
        if (intake->samples_by_interval[class] > intake->samples_by_interval[usual])
            usual = class;
    }
    return (uint64_t)(intake->interval_sums[usual] /
                      (double)MAX(intake->samples_by_interval[usual], 1));
}
