// The summary of a CPU recording: the busiest functions, threads and stacks.
#include "base/text.h"
#include "base/units.h"
#include "cli/frames.h"
#include "cli/recording/summary.h"
#include "profile/tally.h"

#define TIME_TYPE 1
#define FUNCTION_ROWS 10
#define THREAD_ROWS 5
#define MAX_NAME_BYTES 100

/** The time of a thread, by its name, or of a stack, by its busiest sample. */
struct share {
    uint32_t key;
    int64_t ns;
};

static void print_functions(FILE *out, const struct profile *profile, double total_ns)
{
    AUTO(vec_freep) tally_functions functions = {0};
    tally_by_function(profile, TIME_TYPE, false, &functions);
    fputs("\n    Self    Total  Function\n", out);
    for (size_t i = 0; i < MIN(functions.count, FUNCTION_ROWS) && functions.items[i].flat; i++) {
        const struct tally_function *function = &functions.items[i];
        const char *name = profile_text(profile, function->name);
        int length = text_fit(name, MAX_NAME_BYTES);
        fprintf(out, "%6.1f %% %6.1f %%  %.*s%s\n", (double)function->flat * 100 / total_ns,
                (double)function->cum * 100 / total_ns, length, name, name[length] ? "..." : "");
    }
}

static int compare_shares(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->key, b->key);
}

static void print_threads(FILE *out, const struct profile *profile, double total_ns)
{
    AUTO(vec_freep) VEC(struct share) threads = {0};
    AUTO(intern_free) struct intern names = {0};
    VEC_FOREACH (sample, &profile->samples) {
        profile_string name =
            sample->label_count ? profile->labels.items[sample->first_label].text : 0;
        uint32_t id = intern_add(&names, &name, sizeof(name));
        if (id >= threads.count)
            VEC_PUSH(&threads, {name, 0});
        threads.items[id].ns += sample->values[TIME_TYPE];
    }
    if (threads.count < 2)
        return;

    VEC_SORT(&threads, compare_shares);
    fputs("\n   Share  Thread\n", out);
    for (size_t i = 0; i < MIN(threads.count, THREAD_ROWS); i++)
        fprintf(out, "%6.1f %%  %s\n", (double)threads.items[i].ns * 100 / total_ns,
                profile_text(profile, threads.items[i].key));
}

// Stacks that differ only in their lines count as one.
static void print_paths(FILE *out, const struct profile *profile, double total_ns, size_t top)
{
    AUTO(intern_free) struct intern paths = {0};
    AUTO(vec_freep) VEC(struct share) sums = {0};
    AUTO(vec_freep) index_list order = {0};
    AUTO(vec_freep) index_list names = {0};
    AUTO(vec_freep) stack_frames frames = {0};
    tally_by_stack(profile, TIME_TYPE, &order);
    VEC_FOREACH (index, &order) {
        stack_expand(profile, &profile->samples.items[*index], &frames);
        names.count = 0;
        VEC_FOREACH (frame, &frames)
            VEC_PUSH(&names, frame->name);
        uint32_t id = intern_add(&paths, names.items, names.count * sizeof(*names.items));
        if (id >= sums.count)
            VEC_PUSH(&sums, {*index, 0});
        sums.items[id].ns += profile->samples.items[*index].values[TIME_TYPE];
    }

    VEC_SORT(&sums, compare_shares);
    for (size_t i = 0; i < sums.count && (!top || i < top); i++) {
        fprintf(out, "\n#%-2zu %.1f %%, %s\n", i + 1, (double)sums.items[i].ns * 100 / total_ns,
                units_time((uint64_t)sums.items[i].ns).text);
        frames_print(out, profile, &profile->samples.items[sums.items[i].key], true);
    }
}

void summary_print_cpu(FILE *out, const struct profile *profile, size_t top)
{
    double total_ns = (double)profile_total(profile, TIME_TYPE);
    fprintf(out, "It used %s of CPU time, %.0f %% of one core.\n",
            units_time((uint64_t)total_ns).text,
            total_ns * 100 / (double)MAX(profile->duration_ns, 1));
    print_functions(out, profile, total_ns);
    print_threads(out, profile, total_ns);
    print_paths(out, profile, total_ns, top);
}
