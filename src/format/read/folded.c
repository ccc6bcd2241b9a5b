// Folded stacks, as flamegraph.pl and its kin take them: `outer;inner value` on each line.
#include <math.h>

#include "format/read/reader.h"

#define MAX_VALUE 9e18 // fits in 64 bits, and is refused later as too large

// Cuts the value off @line. A name may have spaces in it.
static bool split_value(char *line, int64_t *ret)
{
    size_t end = strlen(line);
    while (end && strchr(" \t", line[end - 1]))
        line[--end] = '\0';
    size_t start = end;
    while (start && strchr("0123456789.-", line[start - 1]))
        start--;
    char *rest;
    double value = strtod(line + start, &rest);
    if (start < 2 || start == end || *rest || !strchr(" \t", line[start - 1]))
        return false;
    *ret = strchr(line + start, '.') || fabs(value) > MAX_VALUE
               ? llround(fmax(fmin(value, MAX_VALUE), -MAX_VALUE))
               : strtoll(line + start, NULL, 10);
    while (start && strchr(" \t", line[start - 1]))
        line[--start] = '\0';
    return start > 0;
}

bool read_folded_detect(const uint8_t *data, size_t bytes)
{
    const char *text = (const char *)data + strspn((const char *)data, " \t\n");
    AUTO(freep) char *line = xstrndup(text, strcspn(text, "\n"));
    int64_t value;
    return reader_is_text(data, bytes) && split_value(line, &value);
}

static struct error *add_stack(struct profile *profile, struct intern *names, char *stack)
{
    for (size_t depth = 0; stack; depth++) {
        if (depth == PROFILE_MAX_DEPTH)
            return reader_too_deep();
        char *separator = strrchr(stack, ';'), *name = separator ? separator + 1 : TAKE(stack);
        uint32_t location = intern_add(names, name, strlen(name));
        if (location == profile->locations.count) {
            profile_add_location(profile, PROFILE_NO_MAPPING, 0);
            profile_add_line(profile, name, "", "", 0);
        }
        profile_add_frame(profile, location);
        if (separator)
            *separator = '\0';
    }
    return NULL;
}

struct error *read_folded(const uint8_t *data, size_t bytes, struct reading *reading)
{
    struct profile *profile = reading->profile;
    VEC_PUSH(&profile->types, profile_type_of(profile, "samples", "count"));
    AUTO(intern_free) struct intern names = {0};
    AUTO(freep) char *text = xstrndup((const char *)data, bytes);
    if (strlen(text) < bytes)
        return error_new(ERR_FORMAT, "it starts as folded stacks, but is not all text");

    size_t number = 1;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")); number++) {
        int64_t values[PROFILE_MAX_TYPES] = {0};
        line += strspn(line, " \t");
        if (!*line)
            continue;
        if (!split_value(line, values))
            return error_new(ERR_FORMAT, "line %zu is not a folded stack and its value", number);
        profile_add_sample(profile, values);
        TRY(add_stack(profile, &names, line));
    }
    return NULL;
}
