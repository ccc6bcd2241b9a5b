#include "record/traces.h"

static uint32_t unwind(struct intake *intake, const struct trace_event *event,
                       const struct user_regs_struct *regs, uint32_t label)
{
    struct stack_window stack = {
        .addr = event->stack_addr, .size = event->stack_bytes, .bytes = event->stack};
    return intake_unwind(intake, event->head.tid, registers_of_thread(regs), stack, label);
}

static void take_call(struct intake *intake, const struct trace_event *event,
                      const struct user_regs_struct *regs)
{
    struct spans_call call = {event->head.tid,
                              regs->orig_rax,
                              {regs->rdi, regs->rsi, regs->rdx, regs->r10},
                              event->head.address};
    struct range mapped = spans_mapped_by(&intake->spans, &call);
    uint32_t stack = LEDGER_NO_STACK;
    if (mapped.start < mapped.end) {
        stack = unwind(intake, event, regs, intake_label(intake, spans_kind_of(&call)));
        intake->samples++;
    }
    spans_apply(&intake->spans, &call, stack);
}

void traces_take(struct intake *intake, const struct trace_event *event)
{
    struct user_regs_struct regs = {0};
    memcpy(&regs, event->regs, sizeof(event->regs));
    if (event->head.kind == EVENT_FAULT) {
        intake_book(intake, (struct ledger_sample){event->head.address, PAGE_BYTES, event->interval,
                                                   (uint32_t)event->rank,
                                                   unwind(intake, event, &regs, INTAKE_NO_LABEL)});
    } else if (event->head.kind == EVENT_TICK) {
        char name[sizeof(event->thread_name) + 1] = "";
        memcpy(name, event->thread_name, sizeof(event->thread_name));
        uint32_t stack = unwind(intake, event, &regs, intake_label(intake, name));
        ledger_alloc(&intake->ledger,
                     &(struct ledger_sample){.size = intake->tick_ns, .stack = stack});
        intake->samples++;
    } else {
        take_call(intake, event, &regs);
    }
}

struct error *traces_find_heap_end(struct intake *intake)
{
    const struct process *process = intake->modules->process;
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(process, &maps));
    intake->spans.heap_end = ALIGN_UP(process->heap_base, PAGE_BYTES);
    VEC_FOREACH (mapping, &maps.list) {
        if (strcmp(mapping->path, "[heap]") == 0)
            intake->spans.heap_end = mapping->end;
    }
    return NULL;
}

void traces_reconcile(struct intake *intake)
{
    AUTO(maps_free) struct maps maps = {0};
    const struct process *process = intake->modules->process;
    if (!error_failed(maps_read(process, &maps)) && !process_memory_gone(process))
        spans_reconcile(&intake->spans, &maps);
    ledger_settle(&intake->ledger, NULL, NULL);
}
