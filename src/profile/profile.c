#include "profile/profile.h"

#include <string.h>

#include "base/text.h"

struct profile *profile_new(void)
{
    struct profile *profile = xzalloc(sizeof(*profile));
    profile_intern(profile, "");
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    intern_free(&profile->strings);
    intern_free(&profile->functions);
    free(profile->types.items);
    free(profile->mappings.items);
    free(profile->locations.items);
    free(profile->lines.items);
    free(profile->samples.items);
    free(profile->frames.items);
    free(profile->labels.items);
    free(profile->comments.items);
    free(profile);
}

profile_string profile_intern(struct profile *profile, const char *text)
{
    AUTO(freep) char *clean = text_sanitize(text);
    return intern_add(&profile->strings, clean, strlen(clean));
}

const char *profile_text(const struct profile *profile, profile_string string)
{
    return intern_get(&profile->strings, string, NULL);
}

struct profile_type profile_type_of(struct profile *profile, const char *name, const char *unit)
{
    struct profile_type type = {.name = profile_intern(profile, name)};
    type.unit = profile_intern(profile, unit);
    return type;
}

const struct profile_function *profile_function(const struct profile *profile, uint32_t index)
{
    return intern_get(&profile->functions, index, NULL);
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t addr)
{
    VEC_PUSH(&profile->locations, {addr, mapping, (uint32_t)profile->lines.count, 0});
    return (uint32_t)profile->locations.count - 1;
}

void profile_add_line(struct profile *profile, const char *function, const char *symbol,
                      const char *file, int line)
{
    struct profile_function key = {.name = profile_intern(profile, function)};
    key.symbol = profile_intern(profile, symbol);
    key.file = profile_intern(profile, file);
    VEC_PUSH(&profile->lines, {intern_add(&profile->functions, &key, sizeof(key)), line});
    profile->locations.items[profile->locations.count - 1].line_count++;
}

void profile_add_sample(struct profile *profile, const int64_t *values)
{
    struct profile_sample sample = {
        .first_frame = (uint32_t)profile->frames.count,
        .first_label = (uint32_t)profile->labels.count,
    };
    memcpy(sample.values, values, profile->types.count * sizeof(*values));
    VEC_PUSH(&profile->samples, sample);
}

void profile_add_frame(struct profile *profile, uint32_t location)
{
    VEC_PUSH(&profile->frames, location);
    profile->samples.items[profile->samples.count - 1].frame_count++;
}

void profile_add_label(struct profile *profile, struct profile_label label)
{
    VEC_PUSH(&profile->labels, label);
    profile->samples.items[profile->samples.count - 1].label_count++;
}
