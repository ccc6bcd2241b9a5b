// What a series of profiles shows: which lines allocated the memory that was not freed. Of a
// process that was killed for lack of memory, it is what that held at the end.
#include <math.h>

#include "base/units.h"
#include "explain/findings.h"

#define SECONDS_PER_HOUR 3600

struct line {
    const struct profile_sample *largest;
    int64_t blocks, bytes, lost_bytes;
    double per_hour;
};

static void report(struct findings *findings, const struct profile *profile,
                   const struct line *line)
{
    bool is_lost = line->lost_bytes > line->bytes / 2;
    findings_add(
        findings,
        (struct finding){
            .kind = is_lost ? FINDING_LOST : FINDING_HELD,
            .bytes = line->bytes,
            .growth_bytes_per_s = isnan(line->per_hour) ? 0 : line->per_hour / SECONDS_PER_HOUR,
            .what = xasprintf("about %s, allocated during the recording",
                              units_count_of((double)line->blocks, "block").text),
            .advice =
                xstrdup(is_lost ? FINDINGS_FREE_ADVICE
                                : "Find what should free them. On the running process, `heapsnap "
                                  "why -p` tells whether they are lost, or who holds them."),
            .evidence = xstrdup("These are the figures of a profile, which does not show whether "
                                "anything points to a block unless it was made with --leaks."),
            .site = {profile, line->largest, false},
        });
}

void cause_recorded(struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    if (!evidence->series)
        return;
    const struct series *series = evidence->series->series;
    const struct profile *profile =
        evidence->was_oom_killed ? series->climax : evidence->series->profile;
    int bytes_type = profile_find_type(profile, "inuse_space"),
        blocks_type = profile_find_type(profile, "inuse_objects");
    AUTO(freep) double *per_hour = xcalloc(profile->samples.count + 1, sizeof(*per_hour));
    VEC_FOREACH (growth, &series->growth) {
        if (!evidence->was_oom_killed && series_is_net_growth(series, profile, growth))
            per_hour[growth->sample] = growth->per_hour;
    }

    findings->is_of_profiles = true;
    AUTO(intern_free) struct intern keys = {0};
    AUTO(vec_freep) VEC(struct line) lines = {0};
    AUTO(vec_freep) stack_frames frames = {0};
    VEC_FOREACH (sample, &profile->samples) {
        size_t own = blame_expand(profile, sample, &frames);
        int64_t bytes = sample->values[bytes_type];
        if (!frames.count || bytes <= 0)
            continue;
        uint32_t key[] = {frames.items[own].name, frames.items[own].file,
                          (uint32_t)frames.items[own].line};
        uint32_t id = intern_add(&keys, key, sizeof(key));
        while (id >= lines.count)
            VEC_PUSH(&lines, {.largest = sample});
        struct line *line = &lines.items[id];
        line->largest = bytes > line->largest->values[bytes_type] ? sample : line->largest;
        line->blocks += blocks_type >= 0 ? sample->values[blocks_type] : 0;
        line->bytes += bytes;
        line->lost_bytes += stack_is_lost(profile, sample) ? bytes : 0;
        line->per_hour += per_hour[sample - profile->samples.items];
    }
    VEC_FOREACH (line, &lines)
        report(findings, profile, line);
}
