#include "cli/recording/summary.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/frames.h"
#include "profile/blame.h"
#include "profile/peak.h"
#include "record/ranking.h"

#define SPARK_COLUMNS 16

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

static void print_stack(FILE *out, const struct record_options *options,
                        const struct profile *profile, const struct result_stack *stack,
                        size_t number)
{
    const struct record_type_info *type = &record_types[options->type];
    fprintf(out, "\n#%-2zu ", number);
    print_amount(out, ranking_value(stack, HEAP_LIVE_BYTES), stack->margin_bytes,
                 ranking_value(stack, HEAP_LIVE_BLOCKS), type->item);
    for (size_t i = 0; i < stack->sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[stack->sample->first_label + i];
        if (label->text)
            fprintf(out, " [%s]", profile_text(profile, label->text));
    }
    fputs("\n    ", out);
    if (stack->base_bytes > 0 && ranking_growth(stack) > 0)
        fprintf(out, "+%s in the recording; ", units_size(ranking_growth(stack)).text);
    if (!options->at_once)
        fprintf(out, "%s; ", trend_describe(stack->trend));

    double freed = stack->freed_share;
    if (freed <= 0)
        fprintf(out, "none %s", type->freed);
    else
        fprintf(out, "%.0f %% of %s %s", fmin(fmax(freed * 100, 1), 99),
                units_size(ranking_value(stack, HEAP_ALLOC_BYTES)).text, type->freed);
    print_spark(out, stack);
    fputc('\n', out);
    if (stack->verdict)
        print_verdict(out, stack->verdict);
    frames_print(out, profile, stack->sample, true);
}

static void print_totals(FILE *out, const struct session *session, const struct result *result)
{
    const struct ledger *ledger = &session->events.ledger;
    const struct ledger_account *total = &ledger->total;
    enum record_type type = session->options.type;
    bool whole_life = session->attachment.go && !session->attachment.go->sees_only_new;
    if (type == RECORD_FAULTS)
        fprintf(out, "It took %s", units_count_of(total->alloc_blocks, "page fault").text);
    else
        fprintf(out, "%s %s %s", whole_life ? "Since it started it has" : "It",
                type == RECORD_MMAP ? "mapped" : "allocated", units_size(total->alloc_bytes).text);
    if (llround(total->live_blocks) == 0) {
        fprintf(out, ", and %s all that was sampled.\n", record_types[type].freed);
        return;
    }

    fputs(type == RECORD_FAULTS      ? ", which touched "
          : notes_sees_ends(session) ? ", and still holds "
          : session->attachment.go   ? ". No collection has told what is garbage among "
                                   : ". Unless the pool has dropped them together, it still holds ",
          out);
    print_amount(out, total->live_bytes, result->margin_bytes, total->live_blocks,
                 record_types[type].item);
    fputs(".\n", out);
    double change = total->live_bytes - ledger->base_bytes;
    if (!whole_life || session->options.at_once)
        return;
    if (fabs(change) < 1)
        fputs("That did not change during the recording.\n", out);
    else
        fprintf(out, "That %s by %s during the recording; what grew comes first.\n",
                change > 0 ? "grew" : "fell", units_size(fabs(change)).text);
}

static void print_title(FILE *out, const struct session *session)
{
    fprintf(out, "%s (PID %d), ", session->process->name, session->process->pid);
    if (session->options.at_once)
        fputs("read at once\n", out);
    else
        fprintf(out, "recorded for %s\n", units_time(session->meter.elapsed_ns).text);
}

static void print_suspect(FILE *out, const struct profile *profile,
                          const struct result_stack *suspect, size_t number)
{
    AUTO(vec_freep) stack_frames all = {0};
    stack_expand(profile, suspect->sample, &all);
    if (!all.count)
        return;
    fprintf(out, "%s: #%zu, ", ranking_lost_bytes(suspect) > 0 ? "Largest leak" : "Likeliest leak",
            number);
    frames_print_one(out, profile, &all.items[blame_find(profile, &all)], false);
    fputs(".\n", out);
}

static void print_stacks(FILE *out, const struct session *session, const struct result *result,
                         size_t top)
{
    AUTO(ranking_free) struct ranking ranking = {0};
    ranking_build(result, &ranking);
    const struct result_stack *suspect = ranking_find_suspect(session, &ranking);
    if (suspect)
        print_suspect(out, result->profile, suspect, (size_t)(suspect - ranking.stacks.items) + 1);

    size_t rest_count = 0;
    double rest_bytes = 0;
    for (size_t i = 0; i < ranking.stacks.count; i++) {
        if (!top || i < top || &ranking.stacks.items[i] == suspect) {
            print_stack(out, &session->options, result->profile, &ranking.stacks.items[i], i + 1);
        } else {
            rest_count++;
            rest_bytes += ranking_value(&ranking.stacks.items[i], HEAP_LIVE_BYTES);
        }
    }
    if (rest_count)
        fprintf(out, "\nAnd %s in %s.\n", units_size(rest_bytes).text,
                units_count_of((double)rest_count, "more stack").text);
}

static void print_peak(FILE *out, const struct profile *profile)
{
    int64_t total;
    const struct profile_sample *largest = peak_find_largest(profile, &total);
    if (!largest)
        return;
    fprintf(out, "\nAt its peak it held %s, of which %s was from:\n",
            units_size((double)total).text,
            units_size((double)peak_of_sample(profile, largest)).text);
    frames_print(out, profile, largest, true);
}

void summary_print_note(FILE *out, const char *topic, const char *text)
{
    AUTO(freep) char *clean = text_sanitize(text);
    fprintf(out, "%-10s%s\n", topic, clean);
}

void summary_print(FILE *out, const struct session *session, const struct result *result,
                   size_t top, const char *path, const char *report_path)
{
    print_title(out, session);
    if (!session_has_samples(session)) {
        fputs("Nothing was recorded.\n", out);
    } else if (session->options.type == RECORD_CPU) {
        summary_print_cpu(out, result->profile, top);
    } else {
        print_totals(out, session, result);
        if (result->verdicts)
            print_lost(out, result->verdicts);
        print_stacks(out, session, result, top);
        print_peak(out, result->profile);
    }
    fputc('\n', out);

    AUTO(notes_free) notes list = {0};
    notes_collect(session, &list);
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
