#include "serve/http/page.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/json.h"
#include "format/html.h"
#include "format/read/build.h"
#include "serve/worker.h"

#define MAX_POINTS 120
#define MIN_POINTS 8
#define BUDGET_BYTES (8 * MIB) // of profiles, packed, that one page reads
#define NICENESS 10

struct input {
    char *name;
    int blob;
};

/** It lasts as long as its process. */
struct page {
    struct report_request request; // first, so that read_input() can find the rest
    VEC(struct input) inputs;
    string_list warnings;
    const char *why_empty;
};

static const char *add_input(struct page *page, const struct stored *stored, char *name)
{
    int blob;
    AUTO(error_freep) struct error *err = archive_fetch(stored, &blob);
    if (err) {
        free(name);
        string_list_add(&page->warnings, "%s; skipped", err->message);
        return NULL;
    }
    VEC_PUSH(&page->inputs, {name, blob});
    return name;
}

static struct error *read_input(const struct report_request *request, const char *path,
                                string_list *warnings __attribute__((unused)), struct profile **ret)
{
    const struct page *page = (const struct page *)request;
    VEC_FOREACH (input, &page->inputs) {
        if (strcmp(input->name, path) == 0)
            return error_wrap(blob_read_profile(input->blob, ret), "%s", path);
    }
    return error_new(ERR_FORMAT, "there is no %s", path);
}

static int64_t time_ms(const struct snapshot_facts *facts)
{
    return facts->time_ns / (int64_t)NS_PER_MS;
}

static bool is_wanted(const shelf *list, size_t index, const struct page_query *query)
{
    const struct snapshot_facts *facts = &list->items[index].facts;
    int64_t age_ns = list->items[list->count - 1].facts.time_ns - facts->time_ns;
    bool is_since_range = query->range_ms[0] && time_ms(facts) >= query->range_ms[0];
    return facts->time_ns >= query->from_ns && (!query->to_ns || facts->time_ns <= query->to_ns) &&
           (!query->last_ns || age_ns <= query->last_ns || is_since_range) &&
           (!*query->version || strcmp(facts->version, query->version) == 0);
}

// Evenly in time, with both ends of the range, and of each run unless there are too many of those.
static void choose_series(struct page *page, const shelf *list, const struct page_query *query)
{
    AUTO(vec_freep) VEC(const struct stored *) wanted = {0};
    uint64_t largest = 1, runs = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!is_wanted(list, i, query))
            continue;
        runs += !i || list->items[i - 1].facts.run_ns != list->items[i].facts.run_ns;
        largest = MAX(largest, list->items[i].bytes);
        VEC_PUSH(&wanted, &list->items[i]);
    }
    page->request.is_series = true;
    page->why_empty =
        list->count ? "No profile is stored for that time." : "No profile has been stored yet.";
    if (!wanted.count)
        return;

    size_t most = MAX(MIN(BUDGET_BYTES / largest, MAX_POINTS), MIN_POINTS), last = wanted.count - 1;
    int64_t next_ns = wanted.items[0]->facts.time_ns;
    int64_t step_ns = (wanted.items[last]->facts.time_ns - next_ns) / (int64_t)most + 1;
    for (size_t i = 0; i <= last; i++) {
        const struct snapshot_facts *facts = &wanted.items[i]->facts;
        bool is_end = !i || i == last || time_ms(facts) == query->range_ms[0] ||
                      time_ms(facts) == query->range_ms[1] ||
                      (runs <= most / 4 && (wanted.items[i - 1]->facts.run_ns != facts->run_ns ||
                                            wanted.items[i + 1]->facts.run_ns != facts->run_ns));
        if (wanted.count > most && !is_end && facts->time_ns < next_ns)
            continue;
        if (facts->time_ns >= next_ns)
            next_ns += ALIGN_DOWN(facts->time_ns - next_ns, step_ns) + step_ns;
        const char *name = add_input(page, wanted.items[i],
                                     wanted.items[i]->path ? xstrdup(wanted.items[i]->path)
                                                           : xasprintf("profile %zu", i));
        if (name)
            VEC_PUSH(&page->request.paths, name);
    }
}

// The name says how long it had been recorded, without which a difference cannot be judged.
static const char *add_last_of(struct page *page, const shelf *list, const char *version)
{
    for (size_t i = list->count; i-- > 0;) {
        const struct snapshot_facts *facts = &list->items[i].facts;
        if (!*version || strcmp(facts->version, version) == 0)
            return add_input(
                page, &list->items[i],
                xasprintf("version %s (recorded for %s)", facts->version,
                          units_time((uint64_t)MAX(facts->time_ns - facts->run_ns, 0)).text));
    }
    return NULL;
}

static void choose_versions(struct page *page, const shelf *list, const struct page_query *query)
{
    const char *newest = list->count ? list->items[list->count - 1].facts.version : "";
    page->why_empty = "Both sides are the same version; choose another to compare with.";
    if (strcmp(*query->version ? query->version : newest, query->base) == 0)
        return;
    const char *name = add_last_of(page, list, query->version);
    page->request.base = add_last_of(page, list, query->base);
    page->why_empty = "No profile is stored of one of those versions.";
    if (name && page->request.base)
        VEC_PUSH(&page->request.paths, name);
}

static void write_versions(struct json *json, const shelf *list)
{
    AUTO(intern_free) struct intern seen = {0};
    json_begin(json, "versions", '[');
    for (size_t i = list->count; i-- > 0;) {
        const char *version = list->items[i].facts.version;
        uint32_t count = intern_count(&seen);
        if (intern_add(&seen, version, strlen(version)) == count)
            json_string(json, NULL, version);
    }
    json_end(json, ']');
}

// As web/data.js describes it.
static char *describe(const struct page *page, const struct archive *archive,
                      const struct wire_message *request)
{
    char *text = NULL;
    size_t bytes;
    struct json json = {.out = open_memstream(&text, &bytes)};
    json_begin_row(&json, NULL);
    json_string(&json, "type", kind_name(request->kind));
    json_begin(&json, "types", '[');
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (archive->config->collects[kind] || archive->shelves[kind].count)
            json_string(&json, NULL, kind_name(kind));
    }
    json_end(&json, ']');
    const shelf *list = &archive->shelves[request->kind];
    write_versions(&json, list);
    int64_t now_ms = (int64_t)(clock_read_ns(CLOCK_REALTIME) / NS_PER_MS);
    if (list->count)
        json_integer(&json, "ageMs", now_ms - time_ms(&list->items[list->count - 1].facts));
    json_integer(&json, "costMs", (int64_t)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_MS));
    json_integer(&json, "everyMs", (int64_t)(archive->config->every_ns / NS_PER_MS));
    json_string(&json, "trouble", request->text);
    json_string(&json, "whyEmpty", page->request.paths.count ? "" : page->why_empty);
    json_end(&json, '}');
    fclose(json.out);
    return text;
}

static struct error *load(struct page *page, struct report **ret)
{
    if (page->request.paths.count)
        return report_load(&page->request, &page->warnings, ret);
    AUTO(profile_freep) struct profile *nothing = profile_new();
    profile_add_heap_types(nothing);
    VEC_PUSH(&nothing->comments, profile_intern(nothing, PROFILE_PROCESS_COMMENT "heapsnap"));
    return report_of_profile(&(struct report_request){0}, nothing, &page->warnings, ret);
}

struct error *page_render(const struct archive *archive, const struct wire_message *request,
                          int *ret_blob)
{
    struct page page = {
        .request = {.needs_charted = true, .needs_all_metrics = true, .read_other = read_input}};
    const shelf *list = &archive->shelves[request->kind];
    (*request->page.base ? choose_versions : choose_series)(&page, list, &request->page);
    TRY(worker_drop_privileges());
    setpriority(PRIO_PROCESS, 0, NICENESS);

    AUTO(report_freep) struct report *report = NULL;
    TRY(load(&page, &report));
    VEC_FOREACH (warning, &page.warnings)
        string_list_add(&report->notes, "Warning: %s", *warning);

    AUTO(freep) char *live = describe(&page, archive, request);
    AUTO(freep) char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    struct error *err = html_write(report, (struct html_extras){.live = live}, out);
    fclose(out);
    return err ? err : blob_of_bytes(text, bytes, ret_blob);
}
