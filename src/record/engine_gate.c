// The gate engine: code planted in the process decides what to sample, so only samples trap.
#include <string.h>

#include "gate/gate.h"
#include "record/engine.h"

// While threads collide, slots are freed this often, since their owners may have exited.
#define STEERS_PER_SLOT_RENEWAL 50

struct gate_engine {
    struct engine base;
    struct gate *gate;
    struct sampling_plan plan;
    struct gate_counters counters;
    uint64_t steers;
};

static struct error *plan_patches(const struct allocator *allocator, gate_entries *entries)
{
    VEC_FOREACH (found, &allocator->entries) {
        struct gate_entry entry = {.name = found->entrypoint->symbol,
                                   .shape = found->entrypoint->shape,
                                   .addr = found->addr};
        struct x86_function function;
        TRY(allocator_function(found, &function));
        TRY(error_wrap(x86_patch_plan(&function, found->first_landing, &entry.patch),
                       "cannot patch %s", entry.name));
        VEC_PUSH(entries, entry);
    }
    return NULL;
}

static struct error *start(const struct engine_setup *setup, struct engine **ret)
{
    AUTO(vec_freep) gate_entries entries = {0};
    struct gate *gate;
    TRY(plan_patches(setup->allocator, &entries));
    TRY(gate_plant(setup->modules, &entries, setup->longest_pause_ns, &gate));

    struct uprobe probe = {0};
    int file_fd = gate_file(gate, &probe.file_offset);
    struct error *err = collector_attach(setup->collector, PROGRAM_GATE, file_fd, &probe, 1);
    if (!err)
        err = gate_arm(gate, setup->seed);
    if (err) {
        error_free(gate_remove(gate));
        return err;
    }

    struct gate_engine *engine = xzalloc(sizeof(*engine));
    *engine = (struct gate_engine){
        .base = {gate_address(gate), gate_address(gate) + GATE_CODE_BYTES},
        .gate = gate,
    };
    *ret = &engine->base;
    return NULL;
}

static struct error *steer(struct engine *base, const struct sampling_plan *plan)
{
    struct gate_engine *engine = (struct gate_engine *)base;

    // A countdown drawn at a wide interval would keep a quiet thread unseen for a long time.
    bool redraw =
        !engine->steers++ ||
        sampling_interval(plan, 0) != sampling_interval(&engine->plan, engine->counters.samples) ||
        (engine->counters.collided && engine->steers % STEERS_PER_SLOT_RENEWAL == 0);
    if (!redraw && memcmp(plan, &engine->plan, sizeof(*plan)) == 0)
        return NULL;
    engine->plan = *plan;
    return gate_steer(engine->gate, plan, redraw);
}

static struct error *poll(struct engine *base, struct engine_status *ret)
{
    struct gate_engine *engine = (struct gate_engine *)base;
    TRY(gate_read_counters(engine->gate, &engine->counters));
    *ret = (struct engine_status){engine->counters.samples, engine->counters.table_full,
                                  engine->counters.streams > 0};
    return NULL;
}

static struct error *stop(struct engine *base)
{
    AUTO(freep) struct gate_engine *engine = (struct gate_engine *)base;
    return error_wrap(gate_remove(engine->gate),
                      "the gate stays in place, switched off, until the next recording");
}

const struct engine_ops engine_gate = {
    .name = "gate",
    .untrapped_ns = 5, // 4 in a tight loop, more among other work
    .start = start,
    .steer = steer,
    .poll = poll,
    .stop = stop,
};
