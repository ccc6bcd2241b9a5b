// The callgrind format, for KCachegrind. Its costs cannot be negative, so a diff has two events.
#include <ctype.h>
#include <inttypes.h>

#include "format/format.h"
#include "profile/tally.h"

#define NO_CALLEE UINT32_MAX

/** A line's own cost, or that of its calls to one function. */
struct site {
    profile_string file, name;
    uint32_t line;
    profile_string callee_file, callee;
};

struct cost {
    int64_t grown, shrunk;
};

struct costs {
    struct intern sites;
    VEC(struct cost) list; // by site
};

static void add_cost(struct costs *costs, struct site site, int64_t value)
{
    uint32_t id = intern_add(&costs->sites, &site, sizeof(site));
    if (id >= costs->list.count)
        VEC_PUSH(&costs->list, {0, 0});
    costs->list.items[id].grown += MAX(value, 0);
    costs->list.items[id].shrunk += MAX(-value, 0);
}

// A recursive function is charged for its outermost call only, or readers would count it twice.
static void gather(const struct report *report, struct costs *costs)
{
    const struct profile *profile = report->profile;
    AUTO(freep) size_t *entered = xcalloc(intern_count(&profile->strings), sizeof(*entered));
    AUTO(vec_freep) stack_frames frames = {0};
    for (size_t number = 1; number <= profile->samples.count; number++) {
        const struct profile_sample *sample = &profile->samples.items[number - 1];
        int64_t value = sample->values[report->metric];
        if (!value)
            continue;
        stack_expand(profile, sample, &frames);
        for (size_t i = frames.count; i-- > 0;) {
            const struct stack_frame *frame = &frames.items[i];
            struct site site = {frame->file, frame->name, (uint32_t)frame->line, 0, NO_CALLEE};
            entered[frame->name] = number;
            if (i) {
                site.callee_file = frame[-1].file;
                site.callee = frame[-1].name;
            }
            add_cost(costs, site, !i || entered[site.callee] != number ? value : 0);
        }
    }
}

// Names are numbered, which also keeps one that starts with a bracket from being misread.
static void write_name(FILE *out, const char *key, const struct profile *profile,
                       profile_string name, bool *known)
{
    fprintf(out, "%s=(%u)", key, name + 1);
    if (!known[name])
        fprintf(out, " %s", name ? profile_text(profile, name) : "???");
    known[name] = true;
    putc('\n', out);
}

static void write_events(FILE *out, const struct report *report, bool has_two)
{
    // The name of an event is a word.
    AUTO(freep) char *event = xstrdup(*report_metric(report) ? report_metric(report) : "value");
    for (char *at = event; *at; at++) {
        if (!isalnum((unsigned char)*at))
            *at = '_';
    }
    fprintf(out, "# callgrind format\nversion: 1\ncreator: heapsnap\ncmd: %s\npositions: line\n",
            report->title);
    fprintf(out, "events: %s\n", has_two ? "grown shrunk" : event);
}

static void write_cost(FILE *out, struct cost cost, bool has_two)
{
    fprintf(out, " %" PRId64, cost.grown);
    if (has_two)
        fprintf(out, " %" PRId64, cost.shrunk);
    putc('\n', out);
}

struct error *format_write_callgrind(const struct report *report, FILE *out)
{
    const struct profile *profile = report->profile;
    struct costs costs = {0};
    gather(report, &costs);
    struct cost total = {0};
    VEC_FOREACH (sample, &profile->samples) {
        total.grown += MAX(sample->values[report->metric], 0);
        total.shrunk += MAX(-sample->values[report->metric], 0);
    }
    bool has_two = report->is_diff || total.shrunk;
    write_events(out, report, has_two);
    fputs("summary:", out);
    write_cost(out, total, has_two);

    AUTO(freep) bool *files = xcalloc(intern_count(&profile->strings), sizeof(bool));
    AUTO(freep) bool *names = xcalloc(intern_count(&profile->strings), sizeof(bool));
    for (uint32_t id = 0; id < costs.list.count; id++) {
        const struct site *site = intern_get(&costs.sites, id, NULL);
        putc('\n', out);
        write_name(out, "fl", profile, site->file, files);
        write_name(out, "fn", profile, site->name, names);
        if (site->callee != NO_CALLEE) {
            write_name(out, "cfl", profile, site->callee_file, files);
            write_name(out, "cfn", profile, site->callee, names);
            fputs("calls=1 0\n", out); // a profile does not count calls
        }
        fprintf(out, "%u", site->line);
        write_cost(out, costs.list.items[id], has_two);
    }
    intern_free(&costs.sites);
    free(costs.list.items);
    return NULL;
}
