// The gate engine: code planted in the process decides what to sample, so only samples trap.
#include <string.h>

#include "record/allocator/pymalloc.h"
#include "record/engine/engine.h"
#include "record/engine/gate/gate.h"

// While threads collide, slots are freed this often, since their owners may have exited.
#define STEERS_PER_SLOT_RENEWAL 50

// Each allocator has a gate of its own, within its reach.
struct planted {
    struct gate *gate;
    struct sampling_plan plan;
    struct gate_counters counters;
    uint64_t read_forgone; // counters.forgone, when the origins were last read
    bool has_hooks, has_heirs;
};

struct gate_engine {
    struct engine base;
    struct planted gates[ALLOCATOR_MAX_GROUPS + 1];
    size_t count;
    uint64_t samples, passed, steers;
};

static struct error *plan_patches(const struct allocator *allocator, size_t group,
                                  gate_entries *entries)
{
    if (group == allocator->group_count) {
        VEC_FOREACH (hook, &allocator->hooks)
            VEC_PUSH(entries, {.name = hook->entrypoint.symbol,
                               .shape = hook->entrypoint.shape,
                               .addr = hook->addr,
                               .slot = hook->slot});
        return NULL;
    }
    AUTO(vec_freep) address_list islands = {0};
    VEC_FOREACH (found, &allocator->entries) {
        struct gate_entry entry = {.name = found->entrypoint.symbol,
                                   .shape = found->entrypoint.shape,
                                   .addr = found->addr};
        TRY(allocator_plan_patch(found, &islands, &entry.patch));
        if (found->group == group)
            VEC_PUSH(entries, entry);
    }
    return NULL;
}

static struct error *plant_next(const struct engine_setup *setup, struct gate_engine *engine)
{
    size_t group = engine->count;
    AUTO(vec_freep) gate_entries entries = {0};
    struct gate *gate;
    TRY(plan_patches(setup->allocator, group, &entries));
    TRY(gate_plant(setup->modules, &entries, group ? engine->gates[group - 1].gate : NULL,
                   setup->pauses, &gate));
    engine->gates[engine->count++].gate = gate;
    engine->gates[group].has_hooks = group == setup->allocator->group_count;

    engine->base.stack_bytes = gate_stack_bytes(gate);

    struct uprobe probe = {0};
    int file_fd = gate_file(gate, &probe.file_offset);
    TRY(collector_attach(setup->collector, PROGRAM_GATE, file_fd, &probe, 1));
    return gate_arm(gate, setup->seed + group);
}

static struct error *stop(struct engine *base)
{
    AUTO(freep) struct gate_engine *engine = (struct gate_engine *)base;
    struct error *first = NULL;
    while (engine->count) {
        struct error *err = gate_remove(engine->gates[--engine->count].gate, base->warnings);
        if (first)
            error_free(err);
        else
            first = err;
    }
    return error_wrap(first, "the gate stays in place, switched off, until the next recording");
}

// The other allocators are worth having without it.
static struct error *plant_hooks(const struct engine_setup *setup, struct gate_engine *engine)
{
    AUTO(error_freep) struct error *err = plant_next(setup, engine);
    engine->base.has_hooks = !err;
    if (!err || err->code != ERR_UNSAFE || engine->count > setup->allocator->group_count)
        return TAKE(err);
    string_list_add(setup->warnings, PYMALLOC_UNSEEN ": %s", err->message);
    return NULL;
}

static struct error *start(const struct engine_setup *setup, struct engine **ret)
{
    struct gate_engine *engine = xzalloc(sizeof(*engine));
    engine->base.warnings = setup->warnings;
    struct error *err = NULL;
    while (!err && engine->count < setup->allocator->group_count)
        err = plant_next(setup, engine);
    if (!err && setup->allocator->hooks.count)
        err = plant_hooks(setup, engine);
    if (err) {
        AUTO(error_freep) struct error *left = stop(&engine->base);
        if (!left)
            return err;
        AUTO(error_freep) struct error *cause = err;
        return error_new(ERR_OS, "%s; and %s", cause->message, left->message);
    }
    *ret = &engine->base;
    return NULL;
}

static struct error *steer_one(const struct gate_engine *engine, struct planted *planted,
                               struct sampling_plan plan)
{
    // The native stack does not tell an interpreter's lines apart.
    if (planted->has_hooks)
        plan.searched_calls = plan.search_round = 0;

    // A gate counts only its own samples.
    const struct gate_counters *counters = &planted->counters;
    plan.budget_end -= MIN(plan.budget_end, engine->samples - counters->samples);
    plan.fine_end -= MIN(plan.fine_end, engine->samples - counters->samples);
    plan.passed_end -= MIN(plan.passed_end, engine->passed - counters->passed);
    gate_pay_ahead(planted->gate, plan.budget_end - MIN(plan.budget_end, counters->samples));
    sampling_add_surplus(&plan, counters->surplus);

    // A countdown drawn at a wide interval would keep a quiet thread unseen for a long time.
    bool redraw = engine->steers == 1 || plan.search_round != planted->plan.search_round ||
                  sampling_look_interval(&plan, 0, 0) !=
                      sampling_look_interval(&planted->plan, counters->samples + counters->surplus,
                                             counters->passed) ||
                  (counters->collided && engine->steers % STEERS_PER_SLOT_RENEWAL == 0);
    if (!redraw && memcmp(&plan, &planted->plan, sizeof(plan)) == 0)
        return NULL;
    planted->plan = plan;
    return gate_steer(planted->gate, &plan, redraw);
}

static struct error *steer(struct engine *base, const struct sampling_plan *plan)
{
    struct gate_engine *engine = (struct gate_engine *)base;
    engine->steers++;
    for (size_t i = 0; i < engine->count; i++)
        TRY(steer_one(engine, &engine->gates[i], *plan));
    return NULL;
}

static struct error *poll(struct engine *base, struct engine_status *ret)
{
    struct gate_engine *engine = (struct gate_engine *)base;
    struct engine_status sum = {0};
    for (struct planted *planted = engine->gates; planted < engine->gates + engine->count;
         planted++) {
        TRY(gate_read_counters(planted->gate, &planted->counters));
        sum.samples += planted->counters.samples;
        sum.lost_samples += planted->counters.table_full;
        sum.passed_blocks += planted->counters.passed;
        sum.widest_look_interval = MAX(sum.widest_look_interval, planted->counters.widest_look);
        sum.saw_calls |= planted->counters.streams > 0;
    }
    engine->samples = sum.samples;
    engine->passed = sum.passed_blocks;
    *ret = sum;
    return NULL;
}

static struct error *bequeath(struct engine *base, struct collector *collector,
                              const struct sampling_plan *plan, uint64_t seed)
{
    struct gate_engine *engine = (struct gate_engine *)base;
    for (size_t i = 0; i < engine->count; i++) {
        struct planted *planted = &engine->gates[i];
        struct gate_heritage heritage = {plan->interval, plan->budget_end, plan->haste, seed + i};
        uint64_t offset;
        int file_fd = gate_file(planted->gate, &offset);
        TRY(gate_bequeath(planted->gate, heritage, &offset));
        if (!TAKE_LEAVING(planted->has_heirs, true))
            TRY(collector_attach_heirs(collector, file_fd, offset));
    }
    return NULL;
}

static struct error *trade_origins(struct engine *base, struct sampling_origins *origins,
                                   bool has_new_ranks)
{
    struct gate_engine *engine = (struct gate_engine *)base;
    for (struct planted *planted = engine->gates; planted < engine->gates + engine->count;
         planted++) {
        if (has_new_ranks)
            TRY(gate_write_ranks(planted->gate, origins));
        if (planted->read_forgone != planted->counters.forgone)
            TRY(gate_read_forgone(planted->gate, origins));
        planted->read_forgone = planted->counters.forgone;
    }
    return NULL;
}

static uint64_t resident_bytes(const struct engine *base)
{
    const struct gate_engine *engine = (const struct gate_engine *)base;
    uint64_t bytes = 0;
    for (size_t i = 0; i < engine->count; i++)
        bytes += gate_resident_bytes(engine->gates[i].gate);
    return bytes;
}

struct error *engine_check_unused(const struct process *process)
{
    return gate_check_unused(process);
}

const struct engine_ops engine_gate = {
    .name = "gate",
    .untrapped_ns = 5, // 4 in a tight loop, more among other work
    .start = start,
    .steer = steer,
    .poll = poll,
    .bequeath = bequeath,
    .trade_origins = trade_origins,
    .resident_bytes = resident_bytes,
    .stop = stop,
};
