// The page gets why's JSON, and a profile in which each finding is two stacks: the path that holds
// it, and the stack that made it. Both have the label finding=N, by which web/findings.js leads
// there.
#include "cli/analyses/why_html.h"

#include "base/clock.h"
#include "base/json.h"
#include "cli/analyses/why_print.h"
#include "format/html.h"
#include "format/read/build.h"
#include "profile/blame.h"

#define STEP_SEPARATOR " -> "

enum {
    TYPE_CAUSE,
    TYPE_SITE,
    TYPE_RECORDED,
};

static void begin_stack(struct profile *profile, size_t type, int64_t bytes, size_t finding_number)
{
    int64_t values[PROFILE_MAX_TYPES] = {0};
    values[type] = bytes;
    profile_add_sample(profile, values);
    if (finding_number)
        profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "finding"),
                                                          .number = (int64_t)finding_number});
}

static void add_step(struct profile *profile, const char *name)
{
    profile_add_frame(profile, profile_add_location(profile, PROFILE_NO_MAPPING, 0));
    profile_add_line(profile, name, "", "", 0);
}

static uint32_t mapping_of(struct profile *profile, const char *path)
{
    profile_string wanted = profile_intern(profile, path);
    VEC_FOREACH (mapping, &profile->mappings) {
        if (mapping->path == wanted)
            return (uint32_t)(mapping - profile->mappings.items);
    }
    VEC_PUSH(&profile->mappings, {.path = wanted});
    return (uint32_t)profile->mappings.count - 1;
}

static void copy_frames(struct profile *profile, const struct profile *from,
                        const struct profile_sample *sample)
{
    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(from, sample, &frames);
    VEC_FOREACH (frame, &frames) {
        if (frame == frames.items || !frame[-1].inlined) {
            uint32_t mapping = mapping_of(profile, profile_text(from, frame->module));
            profile_add_frame(profile, profile_add_location(profile, mapping, 0));
        }
        profile_add_line(profile, profile_text(from, frame->name), "",
                         profile_text(from, frame->file), frame->line);
    }
}

// Frames go innermost first, and a path starts at its root.
static void add_path(struct profile *profile, const char *path)
{
    const char *end = strstr(path, STEP_SEPARATOR);
    if (end)
        add_path(profile, end + strlen(STEP_SEPARATOR));
    AUTO(freep) char *step = xstrndup(path, end ? (size_t)(end - path) : strlen(path));
    add_step(profile, step);
}

static void add_findings(struct profile *profile, const struct findings *findings)
{
    int64_t rest_bytes = findings->total_bytes - findings->unexplained_bytes;
    VEC_FOREACH (finding, &findings->list) {
        size_t number = (size_t)(finding - findings->list.items) + 1;
        rest_bytes -= finding->bytes;
        begin_stack(profile, TYPE_CAUSE, finding->bytes, number);
        add_step(profile, finding->what);
        if (finding->holder)
            add_path(profile, finding->holder);
        add_step(profile, findings_kind_name(finding->kind));

        begin_stack(profile, TYPE_SITE, finding->bytes, number);
        if (finding->site.profile)
            copy_frames(profile, finding->site.profile, finding->site.sample);
        else
            add_step(profile, "[site not known]");
    }
    begin_stack(profile, TYPE_CAUSE, MAX(rest_bytes, 0), 0);
    add_step(profile, "code and smaller parts");
    begin_stack(profile, TYPE_CAUSE, MAX(findings->unexplained_bytes, 0), 0);
    add_step(profile, "unexplained");
}

static struct profile *make_profile(const struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    const struct profile *recorded = evidence->heap.profile;
    int live_type = recorded ? profile_find_type(recorded, "inuse_space") : -1;
    struct profile *profile = profile_new();
    VEC_PUSH(&profile->types, profile_type_of(profile, "cause_space", "bytes"));
    VEC_PUSH(&profile->types, profile_type_of(profile, BLAME_SITE_METRIC, "bytes"));
    if (live_type >= 0)
        VEC_PUSH(&profile->types, profile_type_of(profile, "new_space", "bytes"));
    profile->default_type = profile->types.items[TYPE_CAUSE].name;

    const struct findings_process *head = findings->processes.items;
    AUTO(freep)
    char *subject = xasprintf(PROFILE_PROCESS_COMMENT "%s (PID %d)", head->name, head->pid);
    VEC_PUSH(&profile->comments, profile_intern(profile, subject));
    if (findings->withholds_text)
        VEC_PUSH(&profile->comments,
                 profile_intern(profile, "This page holds no contents of the process's memory."));

    // The program comes first among the recording's mappings, and gives the title its whole name.
    if (recorded && recorded->mappings.count)
        mapping_of(profile, profile_text(recorded, recorded->mappings.items[0].path));
    add_findings(profile, findings);
    for (size_t i = 0; live_type >= 0 && i < recorded->samples.count; i++) {
        const struct profile_sample *sample = &recorded->samples.items[i];
        begin_stack(profile, TYPE_RECORDED, sample->values[live_type], 0);
        copy_frames(profile, recorded, sample);
    }
    return profile;
}

static char *printed(void (*print)(FILE *out, const struct findings *findings),
                     const struct findings *findings)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    print(out, findings);
    fclose(out);
    return text;
}

// As web/data.js describes it. The text's first paragraph is the page's headline.
static void print_watch(FILE *out, const struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    AUTO(freep) char *text = printed(why_print_text, findings);
    struct json json = {.out = out};
    json_begin_row(&json, NULL);
    json_string(&json, "text", text);
    json_integer(&json, "watchedMs", (int64_t)(evidence->watched_ns / NS_PER_MS));
    json_begin(&json, "growth", '[');
    for (size_t i = 0; i < evidence->growth_count; i++)
        json_integer(&json, NULL, (int64_t)evidence->growth[i]);
    json_end(&json, ']');
    json_end(&json, '}');
}

struct error *why_html_write(FILE *out, const struct findings *findings)
{
    AUTO(profile_freep) struct profile *profile = make_profile(findings);
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(report_freep) struct report *report = NULL;
    TRY(report_of_profile(&(struct report_request){0}, profile, &warnings, &report));

    AUTO(freep) char *watch = printed(print_watch, findings);
    AUTO(freep) char *answer = printed(why_print_json, findings);
    AUTO(freep) char *why = xasprintf("{\"watch\": %s, \"answer\": %s}", watch, answer);
    return html_write(report, (struct html_extras){.why = why}, out);
}
