#include "cli/recording/summary.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/frames.h"
#include "profile/blame.h"
#include "record/notes.h"

#define SPARK_COLUMNS 16
#define NOTABLE_BYTES (256.0 * KIB) // of RSS

struct ranked {
    const struct profile_sample *sample;
    const struct result_stack *facts;
    const struct record_options *options;
    const struct verdicts_stack *verdict; // may be NULL
};

typedef VEC(struct ranked) ranking;

static double value(const struct ranked *stack, enum heap_value which)
{
    return (double)stack->sample->values[which];
}

// All that it holds, unless the profile reaches back to before the recording.
static double growth(const struct ranked *stack)
{
    return fmax(value(stack, HEAP_LIVE_BYTES) - stack->facts->base_bytes, 0);
}

static double lost_bytes(const struct ranked *stack)
{
    return stack->verdict ? verdicts_lost_bytes(stack->verdict) : 0;
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (lost_bytes(a) != lost_bytes(b))
        return COMPARE(lost_bytes(b), lost_bytes(a));
    int order = COMPARE(growth(b), growth(a));
    if (!order)
        order = COMPARE(value(b, HEAP_LIVE_BYTES), value(a, HEAP_LIVE_BYTES));
    return order ? order : COMPARE(a->sample, b->sample);
}

// A recording sees new blocks come, but not the older ones go that they replace. So in a steady
// process too what it holds grows, unless the process as a whole is seen not to.
static bool is_borne_out(const struct recorder *recorder, const struct ranked *stack)
{
    double resident = (double)recorder->last_rss_bytes - (double)recorder->first_rss_bytes;
    const struct ledger *ledger = &recorder->events.ledger;
    bool sees_older = recorder->go && !recorder->go->sees_only_new;
    if (sees_older && notes_sees_ends(recorder))
        return true;
    if (stack->facts->freed_share <= 0)
        return resident >= growth(stack) / 2;
    return resident >= fmax((ledger->total.live_bytes - ledger->base_bytes) / 2, NOTABLE_BYTES) &&
           growth(stack) >= resident / 8;
}

// A recording cannot prove a leak, but can point at what keeps growing.
static const struct ranked *find_suspect(const struct recorder *recorder, const ranking *stacks)
{
    const struct ranked *best = NULL;
    double best_score = 0;
    VEC_FOREACH (stack, stacks) {
        enum trend trend = stack->facts->trend;
        if ((trend != TREND_STEADY && trend != TREND_RISING) ||
            growth(stack) <= stack->facts->margin_bytes || !is_borne_out(recorder, stack))
            continue;
        // A cache that is filling up frees much of what it allocates, and a leak often nothing.
        double kept = 1 - stack->facts->freed_share;
        double score = growth(stack) * fmax(kept * kept, 0.01);
        if (score > best_score) {
            best = stack;
            best_score = score;
        }
    }
    return best;
}

static bool takes_utf8(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    bool utf8 = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    if (locale)
        freelocale(locale);
    return utf8;
}

static void print_spark(FILE *out, const struct result_stack *facts)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    float peak = 0;
    for (size_t i = 0; i < facts->history_count; i++)
        peak = fmaxf(peak, facts->history[i]);
    if (facts->trend == TREND_UNKNOWN || facts->trend >= TREND_FLAT || peak <= 0 || !takes_utf8())
        return;

    size_t columns = MIN(facts->history_count, SPARK_COLUMNS);
    fputs("  ", out);
    for (size_t column = 1; column <= columns; column++) {
        float level = facts->history[column * facts->history_count / columns - 1] / peak;
        fputs(bars[lroundf(level * 7)], out);
    }
}

// An exact figure is given to the byte.
static void print_amount(FILE *out, double bytes, double margin, double blocks, const char *item)
{
    bool exact = margin < 0.5;
    fputs(units_size(bytes).text, out);
    if (!exact)
        fprintf(out, " +/- %s", units_size(margin).text);
    else if (bytes >= KIB)
        fprintf(out, " (%s bytes)", units_count(bytes).text);
    fprintf(out, " in %s%s", exact ? "" : "about ", units_count_of(blocks, item).text);
}

static void print_verdict(FILE *out, const struct verdicts_stack *verdict)
{
    static const char *const names[] = {"LOST", "LOST indirectly", "possibly lost", "reachable",
                                        "not known to be lost"};
    const char *separator = "    ";
    for (size_t i = 0; i < VERDICT_COUNT; i++) {
        if (verdict->amounts[i].blocks <= 0)
            continue;
        fprintf(out, "%s%s %s", separator, units_size(verdict->amounts[i].bytes).text, names[i]);
        separator = ", ";
    }
    fputc('\n', out);
    if (verdict->older.blocks)
        fprintf(out, "    likely the same leak, from before the recording: %s in %s\n",
                units_size((double)verdict->older.bytes).text,
                units_count_of((double)verdict->older.blocks, "lost block").text);
}

static void print_lost(FILE *out, const struct verdicts *verdicts)
{
    if (verdicts->lost.blocks > 0)
        fprintf(out, "Nothing points to %s of that.", units_size(verdicts->lost.bytes).text);
    else
        fprintf(out, "No recorded block %s lost.",
                verdicts->is_heap_walked && verdicts->saw_all ? "is" : "was found to be");
    if (!verdicts->saw_all)
        fputs(" Not all of its memory could be searched, so more may be.", out);
    else if (verdicts->is_heap_walked)
        fprintf(out, " In its whole heap, %s is lost.",
                verdicts->all_lost.blocks ? units_size((double)verdicts->all_lost.bytes).text
                                          : "nothing");
    else
        fputs(" Its heap cannot be walked, so more may be.", out);
    fputc('\n', out);
}

static void print_stack(FILE *out, const struct profile *profile, const struct ranked *stack,
                        size_t number)
{
    const struct record_type_info *type = &record_types[stack->options->type];
    fprintf(out, "\n#%-2zu ", number);
    print_amount(out, value(stack, HEAP_LIVE_BYTES), stack->facts->margin_bytes,
                 value(stack, HEAP_LIVE_BLOCKS), type->item);
    for (size_t i = 0; i < stack->sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[stack->sample->first_label + i];
        if (label->text)
            fprintf(out, " [%s]", profile_text(profile, label->text));
    }
    fputs("\n    ", out);
    if (stack->facts->base_bytes > 0 && growth(stack) > 0)
        fprintf(out, "+%s in the recording; ", units_size(growth(stack)).text);
    if (!stack->options->at_once)
        fprintf(out, "%s; ", trend_describe(stack->facts->trend));

    double freed = stack->facts->freed_share;
    if (freed <= 0)
        fprintf(out, "none %s", type->freed);
    else
        fprintf(out, "%.0f %% of %s %s", fmin(fmax(freed * 100, 1), 99),
                units_size(value(stack, HEAP_ALLOC_BYTES)).text, type->freed);
    print_spark(out, stack->facts);
    fputc('\n', out);
    if (stack->verdict)
        print_verdict(out, stack->verdict);
    frames_print(out, profile, stack->sample, true);
}

static void print_totals(FILE *out, const struct recorder *recorder, const struct result *result)
{
    const struct ledger *ledger = &recorder->events.ledger;
    const struct ledger_account *total = &ledger->total;
    enum record_type type = recorder->options.type;
    bool whole_life = recorder->go && !recorder->go->sees_only_new;
    if (type == RECORD_FAULTS)
        fprintf(out, "It took %s", units_count_of(total->alloc_blocks, "page fault").text);
    else
        fprintf(out, "%s %s %s", whole_life ? "Since it started it has" : "It",
                type == RECORD_MMAP ? "mapped" : "allocated", units_size(total->alloc_bytes).text);
    if (llround(total->live_blocks) == 0) {
        fprintf(out, ", and %s all that was sampled.\n", record_types[type].freed);
        return;
    }

    fputs(type == RECORD_FAULTS       ? ", which touched "
          : notes_sees_ends(recorder) ? ", and still holds "
          : recorder->go              ? ". No collection has told what is garbage among "
                         : ". Unless the pool has dropped them together, it still holds ",
          out);
    print_amount(out, total->live_bytes, result->margin_bytes, total->live_blocks,
                 record_types[type].item);
    fputs(".\n", out);
    double change = total->live_bytes - ledger->base_bytes;
    if (!whole_life || recorder->options.at_once)
        return;
    if (fabs(change) < 1)
        fputs("That did not change during the recording.\n", out);
    else
        fprintf(out, "That %s by %s during the recording; what grew comes first.\n",
                change > 0 ? "grew" : "fell", units_size(fabs(change)).text);
}

static void print_title(FILE *out, const struct recorder *recorder)
{
    fprintf(out, "%s (PID %d), ", recorder->process->name, recorder->process->pid);
    if (recorder->options.at_once)
        fputs("read at once\n", out);
    else
        fprintf(out, "recorded for %s\n", units_time(recorder->elapsed_ns).text);
}

static void print_suspect(FILE *out, const struct profile *profile, const struct ranked *suspect,
                          size_t number)
{
    AUTO(vec_freep) stack_frames all = {0};
    stack_expand(profile, suspect->sample, &all);
    if (!all.count)
        return;
    fprintf(out, "%s: #%zu, ", lost_bytes(suspect) > 0 ? "Largest leak" : "Likeliest leak", number);
    frames_print_one(out, profile, &all.items[blame_find(&(struct blame){0}, profile, &all)],
                     false);
    fputs(".\n", out);
}

static void print_stacks(FILE *out, const struct recorder *recorder, const struct result *result,
                         size_t top)
{
    AUTO(vec_freep) ranking stacks = {0};
    for (size_t i = 0; i < result->stacks.count; i++) {
        if (result->profile->samples.items[i].values[HEAP_LIVE_BLOCKS] > 0)
            VEC_PUSH(&stacks, {&result->profile->samples.items[i], &result->stacks.items[i],
                               &recorder->options,
                               result->verdicts ? &result->verdicts->stacks.items[i] : NULL});
    }
    VEC_SORT(&stacks, compare_ranked);

    const struct ranked *suspect = stacks.count && lost_bytes(stacks.items) > 0
                                       ? stacks.items
                                       : find_suspect(recorder, &stacks);
    if (suspect)
        print_suspect(out, result->profile, suspect, (size_t)(suspect - stacks.items) + 1);

    size_t rest_count = 0;
    double rest_bytes = 0;
    for (size_t i = 0; i < stacks.count; i++) {
        if (!top || i < top || &stacks.items[i] == suspect) {
            print_stack(out, result->profile, &stacks.items[i], i + 1);
        } else {
            rest_count++;
            rest_bytes += value(&stacks.items[i], HEAP_LIVE_BYTES);
        }
    }
    if (rest_count)
        fprintf(out, "\nAnd %s in %s.\n", units_size(rest_bytes).text,
                units_count_of((double)rest_count, "more stack").text);
}

void summary_print_note(FILE *out, const char *topic, const char *text)
{
    AUTO(freep) char *clean = text_sanitize(text);
    fprintf(out, "%-10s%s\n", topic, clean);
}

void summary_print(FILE *out, const struct recorder *recorder, const struct result *result,
                   size_t top, const char *path, const char *report_path)
{
    print_title(out, recorder);
    if (!recorder_has_samples(recorder)) {
        fputs("Nothing was recorded.\n", out);
    } else if (recorder->options.type == RECORD_CPU) {
        summary_print_cpu(out, result->profile, top);
    } else {
        print_totals(out, recorder, result);
        if (result->verdicts)
            print_lost(out, result->verdicts);
        print_stacks(out, recorder, result, top);
    }
    fputc('\n', out);

    AUTO(notes_free) notes list = {0};
    notes_collect(recorder, &list);
    VEC_FOREACH (note, &list)
        summary_print_note(out, note->topic, note->text);
    summary_print_files(out, path, report_path);
}

void summary_print_files(FILE *out, const char *path, const char *report_path)
{
    if (!path)
        return;

    AUTO(freep) char *quoted = text_quote_for_shell(path);
    AUTO(freep) char *command = xasprintf("heapsnap report %s -o report.html", quoted);
    summary_print_note(out, "Profile", path);
    summary_print_note(out, "Explore", report_path ? report_path : command);
}
