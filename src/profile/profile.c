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
    free(profile->wrappers.items);
    free(profile);
}

profile_string profile_intern(struct profile *profile, const char *text)
{
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    if (!text[plain])
        return intern_add(&profile->strings, text, plain);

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

uint32_t profile_intern_function(struct profile *profile, const char *name, const char *symbol,
                                 const char *file)
{
    struct profile_function key = {.name = profile_intern(profile, name)};
    key.symbol = profile_intern(profile, symbol);
    key.file = profile_intern(profile, file);
    return intern_add(&profile->functions, &key, sizeof(key));
}

void profile_add_heap_types(struct profile *profile)
{
    VEC_PUSH(&profile->types, profile_type_of(profile, "alloc_objects", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "alloc_space", "bytes"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_objects", "count"));
    VEC_PUSH(&profile->types, profile_type_of(profile, "inuse_space", "bytes"));
    profile->period_type = profile_type_of(profile, "space", "bytes");
}

int profile_find_type(const struct profile *profile, const char *name)
{
    for (size_t i = 0; i < profile->types.count; i++) {
        if (strcmp(profile_text(profile, profile->types.items[i].name), name) == 0)
            return (int)i;
    }
    return -1;
}

int64_t profile_total(const struct profile *profile, size_t type)
{
    int64_t total = 0;
    VEC_FOREACH (sample, &profile->samples)
        total += sample->values[type];
    return total;
}

static void copy_table(struct intern *to, const struct intern *from)
{
    for (uint32_t id = 0; id < intern_count(from); id++) {
        size_t bytes;
        const void *data = intern_get(from, id, &bytes);
        intern_add(to, data, bytes);
    }
}

struct profile *profile_copy_places(const struct profile *profile)
{
    struct profile *copy = profile_new();
    copy_table(&copy->strings, &profile->strings);
    copy_table(&copy->functions, &profile->functions);
    VEC_APPEND(&copy->mappings, profile->mappings.items, profile->mappings.count);
    VEC_APPEND(&copy->locations, profile->locations.items, profile->locations.count);
    VEC_APPEND(&copy->lines, profile->lines.items, profile->lines.count);
    return copy;
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t addr)
{
    VEC_PUSH(&profile->locations, {addr, mapping, (uint32_t)profile->lines.count, 0});
    return (uint32_t)profile->locations.count - 1;
}

void profile_add_line(struct profile *profile, const char *function, const char *symbol,
                      const char *file, int line)
{
    VEC_PUSH(&profile->lines, {profile_intern_function(profile, function, symbol, file), line});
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
