// What is mapped outside malloc: threads' stacks, a runtime's heap, and the program's own mappings.
#include "base/text.h"
#include "base/units.h"
#include "explain/findings.h"

#define LEAST_VOTES 0.5
#define LEAST_GO_SHARE 0.25 // of its heap

static bool starts_thread(const struct profile *profile, const struct profile_sample *sample)
{
    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(profile, sample, &frames);
    VEC_FOREACH (frame, &frames) {
        if (strstr(profile_text(profile, frame->name), "pthread_create"))
            return true;
    }
    return false;
}

// Mappings that malloc makes, for one, are libc's.
static bool is_by_malloc(const struct profile *profile, const struct profile_sample *sample)
{
    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(profile, sample, &frames);
    VEC_FOREACH (frame, &frames) {
        if (text_ends_with(profile_text(profile, frame->name), "alloc") &&
            strstr(profile_text(profile, frame->module), "libc.so"))
            return true;
    }
    return false;
}

// @label is that of the mappings that are wanted, or NULL for stacks.
static struct finding_site find_mapper(const struct findings *findings, const char *label)
{
    const struct profile *profile = findings->evidence->mapped.profile;
    AUTO(ballot_free) struct ballot ballot = {0};
    for (uint32_t stack = 0; profile && stack < profile->samples.count; stack++) {
        const struct profile_sample *sample = &profile->samples.items[stack];
        AUTO(freep) char *labels = stack_labels(profile, sample);
        if (starts_thread(profile, sample)
                ? !label
                : label && strstr(label, strchrnul(labels, '=')) && !is_by_malloc(profile, sample))
            ballot_cast(&ballot, profile, stack, (double)sample->values[HEAP_LIVE_BYTES]);
    }
    return findings_site(profile, ballot_winner(&ballot, LEAST_VOTES));
}

void cause_stacks(struct findings *findings)
{
    const struct regions *now = &findings->evidence->now.regions,
                         *before = &findings->evidence->before.regions;
    int64_t bytes = now->bytes[REGION_STACKS], live = now->stacks - now->ended_stacks;
    if (!now->stacks)
        return;
    double rate = findings_rate(findings, before->bytes[REGION_STACKS], bytes);
    findings_add(
        findings,
        (struct finding){
            .kind = FINDING_STACKS,
            .bytes = bytes,
            .growth_bytes_per_s = rate,
            .what = xasprintf("the stacks of %s and of %s that %s ended, %s each on average",
                              units_count_of((double)live, "running thread").text,
                              units_count((double)now->ended_stacks).text,
                              now->ended_stacks == 1 ? "has" : "have",
                              units_size((double)bytes / (double)now->stacks).text),
            .advice = xstrdup(now->ended_stacks > live
                                  ? "Join or detach each thread. Until then its stack stays; after "
                                    "that libc keeps up to 40 MiB of them."
                                  : "`heapsnap threads` shows what they wait for. A stack keeps "
                                    "the pages of its deepest call."),
            .evidence = xstrdup(
                "These are the resident pages between the bounds that libc keeps for each thread."),
            .site = now->stacks > before->stacks ? find_mapper(findings, NULL)
                                                 : (struct finding_site){0},
        });
}

static struct finding_site find_go_site(const struct findings *findings, int64_t bytes)
{
    const struct profile *profile = findings->evidence->heap.profile ?: findings->evidence->sites;
    AUTO(ballot_free) struct ballot ballot = {0};
    for (uint32_t stack = 0; profile && stack < profile->samples.count; stack++)
        ballot_cast(&ballot, profile, stack,
                    (double)profile->samples.items[stack].values[HEAP_LIVE_BYTES]);
    ballot.total = MAX(ballot.total * 2, bytes);
    return findings_site(profile, ballot_winner(&ballot, LEAST_GO_SHARE));
}

static void report_runtime(struct findings *findings, int64_t bytes, double rate)
{
    const struct runtime *runtime = findings->evidence->now.runtime;
    findings_add(
        findings,
        (struct finding){
            .kind = FINDING_RUNTIME,
            .bytes = bytes,
            .growth_bytes_per_s = rate,
            .what = xasprintf("most likely the heap of %s, with its garbage", runtime->name),
            .advice = xstrdup(runtime->advice),
            .evidence = xasprintf("This is its anonymous memory outside malloc. That it belongs to "
                                  "%s is inferred from its files.",
                                  runtime->name),
            .site =
                runtime == &runtime_go ? find_go_site(findings, bytes) : (struct finding_site){0},
        });
}

static void report_pile(struct findings *findings, const char *name, const struct pile *pile)
{
    const struct evidence *evidence = findings->evidence;
    const struct look *look = &evidence->now;
    bool is_anonymous = strcmp(name, LOOK_ANONYMOUS) == 0;
    int64_t before = piles_bytes(&evidence->before.mappings, name);
    double rate = findings_rate(findings, before, pile->bytes);
    bool has_runtime = look_has_unseen_heap(look);
    if (is_anonymous && has_runtime && !look->other_allocator)
        report_runtime(findings, pile->bytes, rate);
    if (is_anonymous && (has_runtime || look->other_allocator || !look->is_walked))
        return;

    // The pages of a file are not among the process's own, and the kernel may drop them as fast as
    // more are mapped.
    uint32_t earlier = intern_find(&evidence->before.mappings.names, name, strlen(name));
    bool has_more = earlier != INTERN_NONE &&
                    pile->count > evidence->before.mappings.list.items[earlier].count + 2;
    if (rate <= 0 && has_more)
        rate = findings_per_second(findings, pile->bytes - before);
    struct finding_site site =
        rate > 0 || (has_more && !is_anonymous)
            ? find_mapper(findings, is_anonymous ? "=anonymous=reserved=remapped" : "=file=shared")
            : (struct finding_site){0};
    findings_add(
        findings,
        (struct finding){
            .kind = FINDING_MAPPINGS,
            .bytes = pile->bytes,
            .growth_bytes_per_s = rate,
            .what = is_anonymous
                        ? xstrdup(LOOK_ANONYMOUS
                                  ", such as a pool, large variables or an allocator of its own")
                        : xasprintf("%s of %s", units_count_of((double)pile->count, "mapping").text,
                                    name),
            .advice = xstrdup(
                site.profile ? "Check that all of what is mapped there is unmapped again."
                             : "`heapsnap --type faults` shows the code that touches more of it."),
            .evidence = xstrdup("These are the resident pages of those mappings."),
            .site = site,
        });
}

void cause_mappings(struct findings *findings)
{
    const struct piles *piles = &findings->evidence->now.mappings;
    VEC_FOREACH (pile, &piles->list)
        report_pile(findings, piles_name(piles, pile), pile);
}
