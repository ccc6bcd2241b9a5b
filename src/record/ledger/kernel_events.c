#include "record/ledger/kernel_events.h"
#include "base/page.h"

static uint32_t unwind(struct events *events, const struct trace_event *event,
                       const struct thread_regs *regs, uint32_t label)
{
    struct stack_window stack = {
        .addr = event->stack_addr, .size = event->stack_bytes, .bytes = event->stack};
    return events_unwind(events, event->head.tid, ARCH_NATIVE.first_frame(regs), stack, label);
}

static void take_call(struct events *events, const struct trace_event *event,
                      const struct thread_regs *regs)
{
    struct mmaps_call call = {
        event->head.tid, REGS_NATIVE(*regs, REGS_SYSCALL), {0}, event->head.address};
    for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
        call.args[i] = REGS_NATIVE(*regs, REGS_FIRST_ARG + i);
    struct range mapped = mmaps_mapped_by(&events->mmaps, &call);
    uint32_t stack = LEDGER_NO_STACK;
    if (mapped.start < mapped.end) {
        stack = unwind(events, event, regs, events_label(events, mmaps_kind_of(&call)));
        events->samples++;
    }
    mmaps_apply(&events->mmaps, &call, stack);
}

void kernel_events_take(struct events *events, const struct trace_event *event)
{
    struct thread_regs regs = {0};
    memcpy(&regs, event->regs, sizeof(event->regs));
    if (event->head.kind == EVENT_FAULT) {
        events_book(events, (struct ledger_sample){event->head.address, page_bytes(),
                                                   event->interval, (uint32_t)event->rank,
                                                   unwind(events, event, &regs, EVENTS_NO_LABEL)});
    } else if (event->head.kind == EVENT_TICK) {
        char name[sizeof(event->thread_name) + 1] = "";
        memcpy(name, event->thread_name, sizeof(event->thread_name));
        uint32_t stack = unwind(events, event, &regs, events_label(events, name));
        ledger_alloc(&events->ledger,
                     &(struct ledger_sample){.size = events->tick_ns, .stack = stack});
        events->samples++;
    } else {
        take_call(events, event, &regs);
    }
}

struct error *kernel_events_find_heap_end(struct events *events)
{
    const struct process *process = events->modules->process;
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(process, &maps));
    events->mmaps.heap_end = ALIGN_UP(process->heap_base, page_bytes());
    VEC_FOREACH (mapping, &maps.list) {
        if (strcmp(mapping->path, "[heap]") == 0)
            events->mmaps.heap_end = mapping->end;
    }
    return NULL;
}

void kernel_events_reconcile(struct events *events)
{
    AUTO(maps_free) struct maps maps = {0};
    const struct process *process = events->modules->process;
    if (!error_failed(maps_read(process, &maps)) && !process_memory_gone(process))
        mmaps_reconcile(&events->mmaps, &maps);
    ledger_settle(&events->ledger, NULL, NULL);
}
