#include "profile/filter.h"
#include "profile/stack.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_PATTERN_BYTES 4096
#define MAX_ANCHORS 4
#define MAX_OPTIONAL_PARTS 64

// regcomp() can take any time and memory over counts, repeats of groups or of repeats, back
// references, anchors, and long runs of parts that may match nothing.
bool filter_is_cheap(const char *pattern)
{
    size_t anchors = 0, optional = 0;
    char before = 0;
    for (const char *at = pattern; *at; at++) {
        if (*at == '\\' && at[1]) {
            if (isdigit((unsigned char)*++at))
                return false;
            anchors += strchr("bB<>`'", *at) != NULL;
            before = 0;
            continue;
        }
        bool repeats = *at == '*' || *at == '+';
        if (*at == '{' || (repeats && before && strchr(")*+?", before)))
            return false;
        anchors += *at == '$' || (*at == '^' && before != '[');
        optional += strchr("?*", *at) || (strchr("|)", *at) && before && strchr("(|", before));
        before = *at;
    }
    return anchors <= MAX_ANCHORS && optional <= MAX_OPTIONAL_PARTS &&
           strlen(pattern) <= MAX_PATTERN_BYTES;
}

struct error *filter_compile(const char *pattern, regex_t **ret)
{
    *ret = NULL;
    if (!pattern)
        return NULL;
    AUTO(freep) regex_t *filter = xzalloc(sizeof(*filter));
    int code = regcomp(filter, pattern, REG_EXTENDED | REG_NOSUB);
    if (code) {
        char reason[128];
        regerror(code, filter, reason, sizeof(reason));
        return error_new(ERR_USAGE, "'%s' is not a regular expression: %s", pattern, reason);
    }
    *ret = TAKE(filter);
    return NULL;
}

void filter_free(regex_t *filter)
{
    if (filter)
        regfree(filter);
    free(filter);
}

static bool matches(const regex_t *filter, const char *text)
{
    return filter && *text && regexec(filter, text, 0, NULL, 0) == 0;
}

// A flag for each location, which the caller frees.
static bool *match_locations(const struct profile *profile, const regex_t *filter)
{
    AUTO(freep) bool *strings = xcalloc(intern_count(&profile->strings), sizeof(bool));
    for (uint32_t i = 0; i < intern_count(&profile->strings); i++)
        strings[i] = matches(filter, profile_text(profile, i));

    bool *found = xcalloc(profile->locations.count + 1, sizeof(bool));
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping != PROFILE_NO_MAPPING)
            found[i] = strings[profile->mappings.items[location->mapping].path];
        for (size_t line = 0; line < location->line_count; line++) {
            const struct profile_function *function = profile_function(
                profile, profile->lines.items[location->first_line + line].function);
            found[i] |= strings[function->name] || strings[function->file];
        }
    }
    return found;
}

static bool has_any(const struct profile *profile, const struct profile_sample *sample,
                    const bool *locations)
{
    for (size_t i = 0; i < sample->frame_count; i++) {
        if (locations[profile->frames.items[sample->first_frame + i]])
            return true;
    }
    return false;
}

void filter_samples(struct profile *profile, const regex_t *focus, const regex_t *ignore)
{
    if (!focus && !ignore)
        return;
    AUTO(freep) bool *focused = match_locations(profile, focus);
    AUTO(freep) bool *ignored = match_locations(profile, ignore);
    size_t kept = 0;
    VEC_FOREACH (sample, &profile->samples) {
        if ((!focus || has_any(profile, sample, focused)) && !has_any(profile, sample, ignored))
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
}

static bool has_label(const struct profile *profile, const struct profile_sample *sample,
                      const char *key, const char *value)
{
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if (strcmp(profile_text(profile, label->key), key) != 0)
            continue;
        AUTO(freep) char *number = label->text ? NULL : xasprintf("%" PRId64, label->number);
        if (strcmp(number ?: profile_text(profile, label->text), value) == 0)
            return true;
    }
    return false;
}

void filter_by_label(struct profile *profile, const char *pair)
{
    size_t key_bytes = strcspn(pair, "="), kept = 0;
    AUTO(freep) char *key = xstrndup(pair, key_bytes);
    VEC_FOREACH (sample, &profile->samples) {
        if (has_label(profile, sample, key, pair + key_bytes + 1))
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
}

enum cut {
    CUT_NOTHING,
    CUT_CALLEES, // the match was inlined here
    CUT_WHOLE,
};

static enum cut cut_location(const struct profile *profile, struct profile_location *location,
                             const bool *dropped)
{
    for (uint32_t count = location->line_count; count > 0; count--) {
        if (!dropped[profile->lines.items[location->first_line + count - 1].function])
            continue;
        if (count == location->line_count)
            return CUT_WHOLE;
        location->first_line += count;
        location->line_count -= count;
        return CUT_CALLEES;
    }
    return CUT_NOTHING;
}

void filter_inner_frames(struct profile *profile, const regex_t *drop, const regex_t *keep)
{
    AUTO(freep) bool *dropped = xcalloc(intern_count(&profile->functions) + 1, sizeof(bool));
    for (uint32_t i = 0; i < intern_count(&profile->functions); i++) {
        AUTO(freep)
        char *name = stack_bare_name(profile_text(profile, profile_function(profile, i)->name));
        dropped[i] = matches(drop, name) && !matches(keep, name);
    }
    AUTO(freep) enum cut *cuts = xcalloc(profile->locations.count + 1, sizeof(*cuts));
    for (size_t i = 0; i < profile->locations.count; i++)
        cuts[i] = cut_location(profile, &profile->locations.items[i], dropped);

    VEC_FOREACH (sample, &profile->samples) {
        // Matches at the very root stay, or nothing would be left.
        bool rooted = false;
        for (uint32_t i = sample->frame_count; i-- > 0;) {
            enum cut cut = cuts[profile->frames.items[sample->first_frame + i]];
            if (cut != CUT_NOTHING && rooted) {
                uint32_t gone = i + (cut == CUT_WHOLE);
                sample->first_frame += gone;
                sample->frame_count -= gone;
                break;
            }
            rooted |= cut == CUT_NOTHING;
        }
    }
}
