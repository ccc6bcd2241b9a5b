#include "record/capture.h"

#include <math.h>

#include "symbol/names.h"

#define NO_LOCATION UINT32_MAX

struct builder {
    const struct capture *capture;
    struct profile *profile;
    uint32_t cut_location, overflow_location;
};

void capture_take(struct capture *capture, const struct recorder *recorder)
{
    const struct intake *intake = &recorder->intake;
    capture->program = recorder->loader.program.binary;
    capture->process = recorder->process;
    while (capture->frames.count < unwinder_frame_count(intake->unwinder))
        VEC_PUSH(&capture->frames,
                 *unwinder_frame(intake->unwinder, (uint32_t)capture->frames.count));

    const struct ledger *ledger = &intake->ledger;
    for (size_t id = capture->accounts.count; id < ledger->stacks.count; id++) {
        size_t bytes;
        const uint32_t *words = intern_get(&ledger->stack_ids, (uint32_t)id, &bytes);
        VEC_PUSH(&capture->words, (uint32_t)(bytes / sizeof(*words)));
        VEC_APPEND(&capture->words, words, bytes / sizeof(*words));
    }
    capture->accounts.count = 0;
    VEC_FOREACH (stack, &ledger->stacks)
        VEC_PUSH(&capture->accounts, stack->account);

    notes_free(&capture->notes);
    capture->notes = (notes){0};
    notes_collect(recorder, &capture->notes);
    capture->period = (int64_t)MAX(intake_usual_interval(intake), 1);
    capture->started_wall_ns = (int64_t)recorder->started_wall_ns;
    capture->elapsed_ns = (int64_t)recorder->elapsed_ns;
    capture->rss_bytes = (int64_t)recorder->last_rss_bytes;
}

static uint32_t find_mapping(struct capture *capture, const struct binary *binary)
{
    bool added;
    uint32_t *index = intmap_insert(&capture->mappings, binary->index + 1ULL, &added);
    if (added) {
        struct profile *profile = capture->places;
        uint64_t start = binary->first_bias + binary->code_start;
        struct profile_mapping mapping = {
            start, start + binary->code_end - binary->code_start, binary->code_offset, 0, 0, false};
        mapping.path = profile_intern(profile, binary->path);
        mapping.build_id = profile_intern(profile, binary->build_id);
        *index = (uint32_t)profile->mappings.count;
        VEC_PUSH(&profile->mappings, mapping);
    }
    return *index;
}

static int compare_frames(const void *left, const void *right, void *frames)
{
    const struct frame *a = (const struct frame *)frames + *(const uint32_t *)left;
    const struct frame *b = (const struct frame *)frames + *(const uint32_t *)right;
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
static void name_new_frames(struct capture *capture, capture_may_download *may_download)
{
    AUTO(vec_freep) index_list order = {0};
    while (capture->locations.count < capture->frames.count) {
        VEC_PUSH(&order, (uint32_t)capture->locations.count);
        VEC_PUSH(&capture->locations, NO_LOCATION);
    }
    const struct frame *frames = capture->frames.items;
    VEC_SORT_WITH(&order, compare_frames, capture->frames.items);

    for (size_t i = 0; i < order.count;) {
        const struct binary *binary = frames[order.items[i]].binary;
        uint32_t mapping = binary == capture->program || binary->elf ? find_mapping(capture, binary)
                                                                     : PROFILE_NO_MAPPING;
        AUTO(names_closep)
        struct names *names =
            names_open(binary, capture->process->root_fd, may_download && may_download());
        for (; i < order.count && frames[order.items[i]].binary == binary; i++)
            capture->locations.items[order.items[i]] =
                add_frame(capture->places, mapping, names, &frames[order.items[i]]);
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

static void add_sample(struct builder *builder, const struct ledger_account *account,
                       const uint32_t *words, size_t word_count)
{
    struct profile *profile = builder->profile;
    const uint32_t *locations = builder->capture->locations.items;

    // Until the ledger is settled, what has been added and taken off again may leave crumbs.
    bool is_live = account->live_blocks >= 0.5;
    profile_add_sample(profile,
                       (int64_t[]){llround(account->alloc_blocks), llround(account->alloc_bytes),
                                   is_live ? llround(account->live_blocks) : 0,
                                   is_live ? llround(account->live_bytes) : 0});
    profile_add_label(profile, (struct profile_label){
                                   .key = profile_intern(profile, "bytes"),
                                   .number = llround(account->alloc_bytes / account->alloc_blocks),
                               });

    if (!word_count) {
        add_marker(profile, &builder->overflow_location, "[too many stacks]");
        return;
    }
    size_t count = word_count - 1, first = 0;
    while (first + 1 < count && is_wrapper(profile, locations[words[first]]))
        first++;
    for (size_t i = first; i < count; i++)
        profile_add_frame(profile, locations[words[i]]);
    if (words[count] != UNWIND_COMPLETE)
        add_marker(profile, &builder->cut_location, "[cut short]");
}

static void describe(const struct capture *capture, struct profile *profile)
{
    profile_add_heap_types(profile);
    profile->period = capture->period;
    profile->time_ns = profile->run_ns = capture->started_wall_ns;
    profile->duration_ns = capture->elapsed_ns;
    profile->rss_bytes = capture->rss_bytes;
    AUTO(freep)
    char *subject = xasprintf(PROFILE_PROCESS_COMMENT "%s (PID %d)", capture->process->name,
                              capture->process->pid);
    VEC_PUSH(&profile->comments, profile_intern(profile, subject));
    VEC_FOREACH (note, &capture->notes) {
        AUTO(freep) char *comment = xasprintf("%s: %s", note->topic, note->text);
        VEC_PUSH(&profile->comments, profile_intern(profile, comment));
    }
}

struct profile *capture_name(struct capture *capture, capture_may_download *may_download)
{
    if (!capture->places) {
        capture->places = profile_new();
        capture->mappings = INTMAP_OF(uint32_t);
        find_mapping(capture, capture->program);
    }
    name_new_frames(capture, may_download);

    struct builder builder = {capture, profile_copy_places(capture->places), NO_LOCATION,
                              NO_LOCATION};
    describe(capture, builder.profile);
    const uint32_t *words = capture->words.items;
    VEC_FOREACH (account, &capture->accounts) {
        add_sample(&builder, account, words + 1, *words);
        words += 1 + *words;
    }
    return builder.profile;
}

void capture_free(struct capture *capture)
{
    free(capture->frames.items);
    free(capture->words.items);
    free(capture->accounts.items);
    notes_free(&capture->notes);
    profile_free(capture->places);
    free(capture->locations.items);
    intmap_clear(&capture->mappings);
}
