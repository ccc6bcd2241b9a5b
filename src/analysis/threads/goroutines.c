#include "analysis/threads/threads.h"

#include "base/text.h"
#include "profile/stack.h"
#include "runtime/go/goroutine.h"

#define MAX_COPIED_BYTES (64 * KIB)

// A group's key is its frames, and then these.
enum {
    KEY_END,
    KEY_STATE,
    KEY_CREATOR,
    KEY_EXTRAS
};

#define NO_CREATOR UINT32_MAX

struct survey {
    struct golang go;
    struct unwinder *unwinder;
    struct intern keys;
    struct intmap is_runtime; // by frame plus one
    byte_list stack;
};

static void survey_free(struct survey *survey)
{
    unwinder_free(survey->unwinder);
    golang_close(&survey->go);
    intern_free(&survey->keys);
    intmap_clear(&survey->is_runtime);
    free(survey->stack.items);
}

// Two of the runtime's functions are how the program's own code starts.
static bool is_runtime_frame(struct survey *survey, uint32_t id)
{
    bool added, *known = intmap_insert(&survey->is_runtime, id + 1ULL, &added);
    const struct frame *frame = unwinder_frame(survey->unwinder, id);
    struct pclntab_function function;
    if (added && frame->binary == survey->go.program.binary &&
        pclntab_find(survey->go.table, frame->addr, &function)) {
        AUTO(freep) char *name = pclntab_name(survey->go.table, &function);
        *known = text_starts_with(name, "runtime.") && strcmp(name, "runtime.main") != 0 &&
                 strcmp(name, "runtime.corostart") != 0;
    }
    return *known;
}

// As Go counts them: one that runs finalizers is the program's while it is inside one.
static bool belongs_to_runtime(struct survey *survey, uint32_t start, const struct backtrace *trace)
{
    if (!is_runtime_frame(survey, start))
        return false;
    struct pclntab_function function;
    pclntab_find(survey->go.table, unwinder_frame(survey->unwinder, start)->addr, &function);
    AUTO(freep) char *name = pclntab_name(survey->go.table, &function);
    bool runs_callbacks = strcmp(name, "runtime.runfinq") == 0 ||
                          strcmp(name, "runtime.runFinalizers") == 0 ||
                          strcmp(name, "runtime.runCleanups") == 0;
    for (size_t i = 0; runs_callbacks && i < trace->count; i++) {
        if (!is_runtime_frame(survey, trace->frames[i]))
            return false;
    }
    return true;
}

static void unwind(struct survey *survey, const struct goroutine *goroutine, uint32_t start,
                   struct backtrace *trace)
{
    if (!goroutine->regs.known) {
        trace->frames[0] = start;
        trace->count = 1;
        trace->end = UNWIND_NO_STACK;
        return;
    }
    struct stack_window window = unwind_window_of(survey->go.image);
    window.addr = goroutine->regs.values[REGISTER_SP];
    window.size = MIN(goroutine->stack.end - window.addr, MAX_COPIED_BYTES);
    VEC_RESERVE(&survey->stack, window.size);
    window.bytes = survey->stack.items;
    if (!image_read(survey->go.image, window.addr, survey->stack.items, window.size))
        window.size = 0;
    unwinder_walk(survey->unwinder, goroutine->regs, &window, trace);
}

static void add_goroutine(struct survey *survey, const struct goroutine *goroutine,
                          struct threads *threads)
{
    struct backtrace trace;
    uint32_t start = unwinder_find_frame(survey->unwinder, goroutine->start_pc);
    unwind(survey, goroutine, start, &trace);
    if (belongs_to_runtime(survey, start, &trace)) {
        threads->runtime_count++;
        return;
    }

    uint32_t words[UNWIND_MAX_FRAMES + KEY_EXTRAS], *extras = words + trace.count;
    memcpy(words, trace.frames, trace.count * sizeof(*words));
    extras[KEY_END] = trace.end;
    extras[KEY_STATE] = goroutine->state;
    extras[KEY_CREATOR] = goroutine->creator_pc
                              ? unwinder_find_frame(survey->unwinder, goroutine->creator_pc - 1)
                              : NO_CREATOR;
    uint32_t id = intern_add(&survey->keys, words, (trace.count + KEY_EXTRAS) * sizeof(*words));
    if (id == threads->groups.count)
        VEC_PUSH(&threads->groups, {0});
    VEC_PUSH(&threads->groups.items[id].members, {(int64_t)goroutine->id, ""});
    threads->count++;
}

static struct stack_frame innermost_at(const struct profile *profile, uint32_t location)
{
    const struct profile_line *line =
        &profile->lines.items[profile->locations.items[location].first_line];
    const struct profile_function *function = profile_function(profile, line->function);
    return (struct stack_frame){.name = function->name, .file = function->file, .line = line->line};
}

static int compare_members(const void *left, const void *right)
{
    return COMPARE(((const struct threads_member *)left)->id,
                   ((const struct threads_member *)right)->id);
}

static void add_samples(struct survey *survey, const uint32_t *locations, struct threads *threads)
{
    struct profile *profile = threads->profile;
    uint64_t reasons_addr = goroutine_find_reasons(&survey->go);
    for (uint32_t id = 0; id < threads->groups.count; id++) {
        struct threads_group *group = &threads->groups.items[id];
        size_t bytes;
        const uint32_t *words = intern_get(&survey->keys, id, &bytes);
        size_t frame_count = bytes / sizeof(*words) - KEY_EXTRAS;
        const uint32_t *extras = words + frame_count;

        VEC_SORT(&group->members, compare_members);
        group->sample = profile->samples.count;
        threads_add_sample(threads, (int64_t)group->members.count, words, frame_count, locations);
        AUTO(freep)
        char *state = goroutine_state_name(&survey->go, reasons_addr, extras[KEY_STATE]);
        group->state = profile_intern(profile, state);
        profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "state"),
                                                          .text = group->state});
        if (extras[KEY_CREATOR] == NO_CREATOR)
            continue;
        group->creator = innermost_at(profile, locations[extras[KEY_CREATOR]]);
        profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "creator"),
                                                          .text = group->creator.name});
    }
}

struct error *threads_find_goroutines(struct image *image, struct threads *ret)
{
    threads_init(ret, "goroutine");
    ret->are_goroutines = true;
    AUTO(survey_free) struct survey survey = {.is_runtime = INTMAP_OF(bool)};
    AUTO(vec_freep) goroutine_list list = {0};
    TRY(golang_open_image(image, &survey.go));
    TRY(goroutine_find_all(&survey.go, &list));

    survey.unwinder = unwinder_new(image->modules);
    VEC_FOREACH (goroutine, &list)
        add_goroutine(&survey, goroutine, ret);

    AUTO(freep) uint32_t *locations = threads_name_frames(ret, image, survey.unwinder);
    add_samples(&survey, locations, ret);
    threads_sort(ret);
    return NULL;
}
