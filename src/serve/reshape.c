#include "serve/reshape.h"

#include <endian.h>
#include <math.h>

#include "base/units.h"
#include "format/pprof.h"
#include "profile/merge.h"
#include "profile/tally.h"

void reshape_as_snapshot(struct profile *profile)
{
    profile->time_ns += profile->duration_ns;
    profile->duration_ns = 0;
    VEC_FOREACH (sample, &profile->samples) {
        uint32_t kept = 0;
        for (size_t i = 0; i < sample->label_count; i++) {
            struct profile_label *labels = profile->labels.items + sample->first_label;
            if (labels[i].text)
                labels[kept++] = labels[i];
        }
        sample->label_count = kept;
    }
}

static void drop_zeros(struct profile *profile)
{
    size_t kept = 0;
    VEC_FOREACH (sample, &profile->samples) {
        bool has_value = false;
        for (size_t type = 0; type < profile->types.count; type++)
            has_value |= sample->values[type] != 0;
        if (has_value)
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
}

struct error *reshape_change(const struct profile *before, const struct profile *after,
                             unsigned levels, struct profile **ret)
{
    AUTO(merger_free) struct merger merger = {0};
    AUTO(vec_freep) index_list ids = {0};
    if (before->types.count != after->types.count)
        return error_new(ERR_FORMAT, "the two profiles measure different things");
    TRY(merger_add(&merger, after, 1));
    merger_match(&merger, before, &ids);
    for (size_t type = 0; type < after->types.count; type++) {
        for (size_t i = 0; !(levels & 1U << type) && i < ids.count; i++)
            merger.profile->samples.items[ids.items[i]].values[type] -=
                before->samples.items[i].values[type];
    }
    *ret = merger_finish(&merger);
    (*ret)->time_ns = before->time_ns;
    (*ret)->duration_ns = after->time_ns - before->time_ns;
    drop_zeros(*ret);
    return NULL;
}

void reshape_keep_types(struct profile *profile, size_t first, size_t count)
{
    memmove(profile->types.items, profile->types.items + first,
            count * sizeof(*profile->types.items));
    profile->types.count = count;
    profile->default_type = 0;
    VEC_FOREACH (sample, &profile->samples)
        memmove(sample->values, sample->values + first, count * sizeof(*sample->values));
    drop_zeros(profile);
}

void reshape_clamp(struct profile *profile)
{
    VEC_FOREACH (sample, &profile->samples) {
        for (size_t type = 0; type < profile->types.count; type++)
            sample->values[type] = MAX(sample->values[type], 0);
    }
    drop_zeros(profile);
}

// By the largest share that a sample has of any type.
static int compare_shares(const void *left, const void *right, void *context)
{
    const struct profile_sample *a = left, *b = right;
    const double *totals = context;
    double a_share = 0, b_share = 0;
    for (size_t type = 0; type < PROFILE_MAX_TYPES && totals[type] > 0; type++) {
        a_share = fmax(a_share, fabs((double)a->values[type]) / totals[type]);
        b_share = fmax(b_share, fabs((double)b->values[type]) / totals[type]);
    }
    return COMPARE(b_share, a_share);
}

// A merge takes only the places and names that the samples use.
static struct error *copy_used(const struct profile *profile, struct profile **ret)
{
    AUTO(merger_free) struct merger merger = {0};
    TRY(merger_add(&merger, profile, 1));
    *ret = merger_finish(&merger);
    return NULL;
}

static void fold_tail(struct profile *profile, size_t keep)
{
    int64_t rest[PROFILE_MAX_TYPES] = {0};
    for (size_t i = keep; i < profile->samples.count; i++) {
        for (size_t type = 0; type < profile->types.count; type++)
            rest[type] += profile->samples.items[i].values[type];
    }
    profile->samples.count = keep;
    uint32_t location = profile_add_location(profile, PROFILE_NO_MAPPING, 0);
    profile_add_line(profile, RESHAPE_REST_FRAME, "", "", 0);
    profile_add_sample(profile, rest);
    profile_add_frame(profile, location);
}

// gzip ends with it.
size_t reshape_unpacked_bytes(const byte_list *encoded)
{
    uint32_t bytes;
    memcpy(&bytes, encoded->items + encoded->count - sizeof(bytes), sizeof(bytes));
    return le32toh(bytes);
}

struct error *reshape_fit(const struct profile *profile, size_t max_samples, size_t max_bytes,
                          byte_list *ret)
{
    AUTO(profile_freep) struct profile *sorted = NULL;
    TRY(copy_used(profile, &sorted));
    double totals[PROFILE_MAX_TYPES] = {0};
    for (size_t type = 0; type < sorted->types.count; type++)
        totals[type] = fmax(tally_magnitude(sorted, type), 1);
    VEC_SORT_WITH(&sorted->samples, compare_shares, totals);

    for (size_t count = MIN(sorted->samples.count, max_samples);; count = count * 2 / 3) {
        if (count < sorted->samples.count)
            fold_tail(sorted, count - 1);
        AUTO(profile_freep) struct profile *used = NULL;
        TRY(copy_used(sorted, &used));
        ret->count = 0;
        TRY(pprof_encode(used, ret));
        if (reshape_unpacked_bytes(ret) <= max_bytes)
            return NULL;
        if (count <= 2)
            return error_new(ERR_UNSUPPORTED, "not even one stack fits in %s",
                             units_size((double)max_bytes).text);
    }
}
