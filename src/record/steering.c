#include "record/steering.h"

#include "record/commons.h"

#define LEAST_CROWD 8
#define LIKELY_EVENT_BYTES (8 * KIB)

unsigned steering_count_busy(const struct session *session)
{
    return session->options.commons ? session->options.commons->busy : 1;
}

// A busy crowd has no room for a newcomer that samples everything until it has learnt better.
uint64_t steering_first_interval(const struct session *session)
{
    return steering_count_busy(session) >= LEAST_CROWD ? session->options.commons->interval : 0;
}

// Idle workers may all wake at once, long before any is steered. What each can take until its
// interval is wide has to fit in its share of the queues.
static struct error *hand_over_plan(struct session *session)
{
    struct sampling_plan plan = session->plan;
    uint64_t share_bytes = session->planned_share_bytes =
        collector_share_bytes(session->attachment.collector);
    if (session->events.pacer && share_bytes < session->pacer.ring_capacity / LEAST_CROWD) {
        const struct events *events = &session->events;
        plan.usual_bytes =
            MAX(events->event_bytes / MAX(events->samples + events->heirs_samples, 1),
                LIKELY_EVENT_BYTES);
        uint64_t part = share_bytes / plan.usual_bytes / 4;
        part = collector_is_backed_up(session->attachment.collector) ? 0 : part;
        plan.budget_end = MIN(plan.budget_end, session->meter.status.samples + part);
        plan.fine_interval = 0;
        pacer_hasten(&plan, (double)part);
    }
    return session->attachment.engine_ops->steer(session->attachment.engine, &plan);
}

bool steering_has_lost_share(const struct session *session)
{
    return session->attachment.collector && collector_share_bytes(session->attachment.collector) <
                                                session->planned_share_bytes / 4 * 3;
}

struct error *steering_start(struct session *session)
{
    struct events *events = &session->events;

    // A fault's stack comes in whole pages, and a goroutine's comes as well as its thread's.
    if (events->pacer && session->options.type == RECORD_FAULTS)
        pacer_expect_larger(events->pacer, 3 * MIN_PAGE_BYTES, &session->plan);
    if (events->pacer && collector_state(session->attachment.collector)->go_thread_slot)
        pacer_expect_larger(events->pacer, GOROUTINE_BYTES, &session->plan);

    // An event loop may keep a large array on its stack, and the ring rounds each stack up.
    uint64_t stack_bytes = session->attachment.engine->stack_bytes;
    if (events->pacer && stack_bytes > LIKELY_EVENT_BYTES)
        pacer_expect_larger(events->pacer, 2 * stack_bytes, &session->plan);
    session->pacer.is_of_interpreter = events->allocator->hooks.count;
    session->pacer.seeks_rare_callers = session->options.seeks_rare_callers;

    // The native stack does not tell an interpreter's lines apart.
    if (events->pacer && session->attachment.engine_ops->trade_origins &&
        !session->pacer.is_of_interpreter && !session->pacer.seeks_rare_callers) {
        events->ledger.origins = origins_new();
        pacer_look_finely(events->pacer, &session->plan);
    }
    session->plan.main_stack_base = session->process->stack_base;
    session->plan.stack_bytes = session->options.stack_bytes;
    session->plan.code_start = session->attachment.loader.program.start;
    session->plan.code_end = session->attachment.loader.program.end;
    collector_state(session->attachment.collector)->enabled = 1;
    return hand_over_plan(session);
}

struct error *steering_poll(struct session *session)
{
    const struct attachment *attachment = &session->attachment;
    struct origins *origins = session->events.ledger.origins;
    TRY(attachment->engine_ops->poll(attachment->engine, &session->meter.status));
    if (!origins)
        return NULL;
    origins->widest_interval = session->meter.status.widest_look_interval;
    return attachment->engine_ops->trade_origins(attachment->engine, &origins->shared,
                                                 TAKE_LEAVING(origins->has_changed, false));
}

// A hub keeps each of many processes to its share.
static uint64_t count_unread_bytes(const struct session *session)
{
    uint64_t sent_bytes = collector_state(session->attachment.collector)->sent_bytes;
    return session->options.commons ? 0 : sent_bytes - MIN(sent_bytes, session->events.event_bytes);
}

struct error *steering_step(struct session *session)
{
    struct events *events = &session->events;
    struct origins *origins = events->ledger.origins;
    uint64_t lost_before = session->meter.status.lost_samples;
    TRY(steering_poll(session));
    if (session->meter.status.lost_samples > lost_before)
        events_thin(events);
    session->plan.floor_rank = events->ledger.floor_rank;

    struct pacer_reading reading = {
        .elapsed_ns = session->meter.elapsed_ns,
        .target_cpu_ns = session->meter.cpu_ns,
        .samples = session->meter.status.samples,
        .passed_blocks = session->meter.status.passed_blocks,
        .wanted_interval = origins ? TAKE_LEAVING(origins->wanted_interval, 0) : 0,
        .sampling_ns =
            meter_sampling_ns(&session->meter, collector_trap_costs(session->attachment.collector)),
        .own_cpu_ns = session->meter.own_cpu_ns,
        .ring_bytes = events->event_bytes,
        .unread_bytes = count_unread_bytes(session),
        .crowd = steering_count_busy(session),
        .first_interval = steering_first_interval(session),
    };
    TRY(heirs_steer(&session->heirs, &session->attachment, &reading));
    if (events->pacer) {
        pacer_update(events->pacer, &reading, &session->plan);
        if (session->busy_ns)
            session->options.commons->interval = session->plan.interval;
    }
    return hand_over_plan(session);
}
