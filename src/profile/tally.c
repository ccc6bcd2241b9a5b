#include "profile/tally.h"

#include <math.h>

struct order {
    const struct profile *profile;
    size_t type;
    bool by_cum;
};

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct tally_function *a = left, *b = right;
    const struct order *order = context;
    int flat = COMPARE(llabs(b->flat), llabs(a->flat)), cum = COMPARE(llabs(b->cum), llabs(a->cum));
    if (flat || cum)
        return (order->by_cum && cum) || !flat ? cum : flat;
    return strcmp(profile_text(order->profile, a->name), profile_text(order->profile, b->name));
}

void tally_by_function(const struct profile *profile, size_t type, bool by_cum,
                       tally_functions *ret)
{
    struct entry {
        struct tally_function sums;
        const struct profile_sample *last_seen;
    };
    AUTO(freep) struct entry *by_name = xcalloc(intern_count(&profile->strings), sizeof(*by_name));
    AUTO(vec_freep) stack_frames frames = {0};
    VEC_FOREACH (sample, &profile->samples) {
        int64_t value = sample->values[type];
        if (!value)
            continue;
        stack_expand(profile, sample, &frames);
        VEC_FOREACH (frame, &frames) {
            struct entry *entry = &by_name[frame->name];
            entry->sums.name = frame->name;
            entry->sums.file = entry->sums.file ? entry->sums.file : frame->file;
            entry->sums.flat += frame == frames.items ? value : 0;
            entry->sums.cum += entry->last_seen == sample ? 0 : value;
            entry->last_seen = sample;
        }
    }

    for (uint32_t name = 0; name < intern_count(&profile->strings); name++) {
        if (by_name[name].sums.flat || by_name[name].sums.cum)
            VEC_PUSH(ret, by_name[name].sums);
    }
    VEC_SORT_WITH(ret, compare_functions, (&(struct order){profile, type, by_cum}));
}

static int compare_samples(const void *left, const void *right, void *context)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct order *order = context;
    const struct profile_sample *samples = order->profile->samples.items;
    int size =
        COMPARE(llabs(samples[b].values[order->type]), llabs(samples[a].values[order->type]));
    return size ? size : COMPARE(a, b);
}

void tally_by_stack(const struct profile *profile, size_t type, index_list *ret)
{
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        if (profile->samples.items[i].values[type])
            VEC_PUSH(ret, i);
    }
    VEC_SORT_WITH(ret, compare_samples, (&(struct order){profile, type, false}));
}

double tally_magnitude(const struct profile *profile, size_t type)
{
    double sum = 0;
    VEC_FOREACH (sample, &profile->samples)
        sum += fabs((double)sample->values[type]);
    return sum;
}

static int compare_paths(const void *left, const void *right, void *profile)
{
    const struct tally_path *a = left, *b = right;
    for (size_t i = 0; i < MIN(a->depth, b->depth); i++) {
        if (a->names[i] != b->names[i])
            return strcmp(profile_text(profile, a->names[i]), profile_text(profile, b->names[i]));
    }
    return COMPARE(a->depth, b->depth);
}

void tally_by_path(const struct profile *profile, size_t type, struct tally_paths *ret)
{
    *ret = (struct tally_paths){0};
    AUTO(vec_freep) stack_frames frames = {0};
    AUTO(vec_freep) index_list names = {0};
    AUTO(vec_freep) VEC(int64_t) values = {0};
    VEC_FOREACH (sample, &profile->samples) {
        if (!sample->values[type] || !sample->frame_count)
            continue;
        stack_expand(profile, sample, &frames);
        names.count = 0;
        for (size_t i = frames.count; i-- > 0;)
            VEC_PUSH(&names, frames.items[i].name);
        uint32_t id = intern_add(&ret->store, names.items, names.count * sizeof(*names.items));
        if (id >= values.count)
            VEC_PUSH(&values, sample->values[type]);
        else
            values.items[id] += sample->values[type];
    }

    for (uint32_t id = 0; id < values.count; id++) {
        size_t bytes;
        const profile_string *path = intern_get(&ret->store, id, &bytes);
        if (values.items[id])
            VEC_PUSH(&ret->list, {path, bytes / sizeof(*path), values.items[id]});
    }
    VEC_SORT_WITH(&ret->list, compare_paths, (void *)profile);
}

void tally_paths_free(struct tally_paths *paths)
{
    free(paths->list.items);
    intern_free(&paths->store);
}
