#include "profile/peak.h"

#include <string.h>

int64_t peak_of_sample(const struct profile *profile, const struct profile_sample *sample)
{
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if (strcmp(profile_text(profile, label->key), PEAK_LABEL) == 0)
            return MIN(MAX(label->number, 0), (int64_t)1 << 47);
    }
    return 0;
}

const struct profile_sample *peak_find_largest(const struct profile *profile, int64_t *ret_total)
{
    const struct profile_sample *largest = NULL;
    int64_t most = *ret_total = 0;
    VEC_FOREACH (sample, &profile->samples) {
        int64_t bytes = peak_of_sample(profile, sample);
        *ret_total = MIN(*ret_total + bytes, INT64_MAX / 2);
        largest = bytes > most ? sample : largest;
        most = MAX(most, bytes);
    }
    return largest;
}

void peak_add_metric(struct profile *profile)
{
    int64_t total;
    int live = profile_find_type(profile, "inuse_space");
    bool has_peak = peak_find_largest(profile, &total);
    if (live < 0 || profile->types.count == PROFILE_MAX_TYPES ||
        profile_find_type(profile, PEAK_METRIC) >= 0)
        return;
    VEC_FOREACH (sample, &profile->samples)
        sample->values[profile->types.count] =
            has_peak ? peak_of_sample(profile, sample) : sample->values[live];
    VEC_PUSH(&profile->types, profile_type_of(profile, PEAK_METRIC, "bytes"));
}
