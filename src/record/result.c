#include "record/result.h"

#include <math.h>
#include <string.h>

#include "record/estimate.h"
#include "record/notes.h"
#include "symbol/names.h"

#define NO_LOCATION UINT32_MAX

struct frame_order {
    const struct frame *frame;
    uint32_t id;
};

struct builder {
    const struct recorder *recorder;
    struct profile *profile;
    uint32_t *locations; // by frame id
    uint32_t cut_location, overflow_location;
};

static uint32_t add_mapping(struct profile *profile, const struct binary *binary)
{
    uint64_t start = binary->first_bias + binary->code_start;
    struct profile_mapping mapping = {
        start, start + binary->code_end - binary->code_start, binary->code_offset, 0, 0, false};
    mapping.path = profile_intern(profile, binary->path);
    mapping.build_id = profile_intern(profile, binary->build_id);
    VEC_PUSH(&profile->mappings, mapping);
    return (uint32_t)profile->mappings.count - 1;
}

static int compare_frames(const void *left, const void *right)
{
    const struct frame *a = ((const struct frame_order *)left)->frame;
    const struct frame *b = ((const struct frame_order *)right)->frame;
    return a->binary != b->binary ? COMPARE(a->binary->index, b->binary->index)
                                  : COMPARE(a->addr, b->addr);
}

static uint32_t add_frame(struct profile *profile, uint32_t mapping, struct names *names,
                          const struct frame *frame)
{
    uint32_t location =
        profile_add_location(profile, mapping, frame->binary->first_bias + frame->addr);
    if (frame->rule.signal_frame) {
        profile_add_line(profile, "[signal]", "", "", 0);
        return location;
    }
    const named_places *places = names_find(names, frame->addr);
    VEC_FOREACH (place, places) {
        profile_add_line(profile, place->function, place->symbol, place->file, place->line);
        if (place->line && mapping != PROFILE_NO_MAPPING)
            profile->mappings.items[mapping].has_lines = true;
    }
    return location;
}

// One binary at a time, so that only one's debugging information is ever in memory.
static void add_locations(struct builder *builder, result_may_download *may_download)
{
    const struct recorder *recorder = builder->recorder;
    const struct binary *program = recorder->loader.program.binary;
    add_mapping(builder->profile, program);

    AUTO(vec_freep) VEC(struct frame_order) order = {0};
    for (uint32_t id = 0; id < unwinder_frame_count(recorder->intake.unwinder); id++)
        VEC_PUSH(&order, {unwinder_frame(recorder->intake.unwinder, id), id});
    VEC_SORT(&order, compare_frames);

    for (size_t i = 0; i < order.count;) {
        const struct binary *binary = order.items[i].frame->binary;
        uint32_t mapping = binary == program ? 0
                           : binary->elf     ? add_mapping(builder->profile, binary)
                                             : PROFILE_NO_MAPPING;
        AUTO(names_closep)
        struct names *names = names_open(binary, recorder->process->root_fd, may_download());
        for (; i < order.count && order.items[i].frame->binary == binary; i++)
            builder->locations[order.items[i].id] =
                add_frame(builder->profile, mapping, names, order.items[i].frame);
    }
}

static void add_marker(struct profile *profile, uint32_t *location, const char *text)
{
    if (*location == NO_LOCATION) {
        *location = profile_add_location(profile, PROFILE_NO_MAPPING, 0);
        profile_add_line(profile, text, "", "", 0);
    }
    profile_add_frame(profile, *location);
}

// operator new in libstdc++, for one, is the allocator as far as its caller is concerned.
static bool is_wrapper(const struct profile *profile, uint32_t location_index)
{
    const struct profile_location *location = &profile->locations.items[location_index];
    const struct profile_line *real =
        &profile->lines.items[location->first_line + location->line_count - 1];
    return entrypoint_is_known(
        profile_text(profile, profile_function(profile, real->function)->symbol));
}

static void add_sample(struct builder *builder, uint32_t id)
{
    struct profile *profile = builder->profile;
    const struct ledger *ledger = &builder->recorder->intake.ledger;
    const struct ledger_account *account = &ledger->stacks.items[id].account;
    profile_add_sample(profile,
                       (int64_t[]){llround(account->alloc_blocks), llround(account->alloc_bytes),
                                   llround(account->live_blocks), llround(account->live_bytes)});
    profile_add_label(profile, (struct profile_label){
                                   .key = profile_intern(profile, "bytes"),
                                   .number = llround(account->alloc_bytes / account->alloc_blocks),
                               });

    size_t bytes;
    const uint32_t *words = intern_get(&ledger->stack_ids, id, &bytes);
    if (!bytes) {
        add_marker(profile, &builder->overflow_location, "[too many stacks]");
        return;
    }
    size_t count = bytes / sizeof(*words) - 1, first = 0;
    while (first + 1 < count && is_wrapper(profile, builder->locations[words[first]]))
        first++;
    for (size_t i = first; i < count; i++)
        profile_add_frame(profile, builder->locations[words[i]]);
    if (words[count] != UNWIND_COMPLETE)
        add_marker(profile, &builder->cut_location, "[cut short]");
}

static double margin_of(const struct intake *intake, const struct ledger_account *account)
{
    uint32_t floor_rank = intake->ledger.floor_rank;
    uint64_t widest = MAX(intake->widest_interval, floor_rank ? 1ULL << floor_rank : 0);
    return estimate_margin(account->live_bytes, account->live_blocks, account->live_variance,
                           widest);
}

static struct result_stack describe_stack(const struct intake *intake,
                                          const struct ledger_stack *stack)
{
    struct result_stack facts = {
        .margin_bytes = margin_of(intake, &stack->account),
        .history_count = intake->ledger.history_count + 1,
    };
    if (stack->any_freed)
        facts.freed_share = 1 - stack->account.live_bytes / fmax(stack->account.alloc_bytes, 1);
    memcpy(facts.history, stack->history, sizeof(facts.history));
    facts.history[facts.history_count - 1] = (float)stack->account.live_bytes;
    facts.trend = trend_classify(facts.history, facts.history_count);
    return facts;
}

static void describe_profile(const struct recorder *recorder, struct profile *profile)
{
    VEC_PUSH(&profile->types, profile_type_of(profile, "alloc_objects", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "alloc_space", "bytes"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_objects", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_space", "bytes"));
    profile->period_type = profile_type_of(profile, "space", "bytes");
    profile->period = (int64_t)MAX(intake_usual_interval(&recorder->intake), 1);
    profile->time_ns = (int64_t)recorder->started_wall_ns;
    profile->duration_ns = (int64_t)recorder->elapsed_ns;

    AUTO(notes_free) notes list = {0};
    notes_collect(recorder, &list);
    VEC_FOREACH (note, &list) {
        AUTO(freep) char *comment = xasprintf("%s: %s", note->topic, note->text);
        VEC_PUSH(&profile->comments, profile_intern(profile, comment));
    }
}

void result_build(const struct recorder *recorder, result_may_download *may_download,
                  struct result *ret)
{
    const struct intake *intake = &recorder->intake;
    *ret = (struct result){
        .profile = profile_new(),
        .margin_bytes = margin_of(intake, &intake->ledger.total),
    };
    describe_profile(recorder, ret->profile);

    AUTO(freep)
    uint32_t *locations = xcalloc(unwinder_frame_count(intake->unwinder), sizeof(*locations));
    struct builder builder = {recorder, ret->profile, locations, NO_LOCATION, NO_LOCATION};
    add_locations(&builder, may_download);
    for (uint32_t id = 0; id < intake->ledger.stacks.count; id++) {
        add_sample(&builder, id);
        VEC_PUSH(&ret->stacks, describe_stack(intake, &intake->ledger.stacks.items[id]));
    }
}

void result_free(struct result *result)
{
    profile_free(result->profile);
    free(result->stacks.items);
}
