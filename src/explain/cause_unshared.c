// Pages that a family shared after a fork, and that its processes have each written to since. No
// process's own size shows them.
#include "base/units.h"
#include "explain/findings.h"

void cause_unshared(struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    const usage_list *last = &evidence->readings[READING_LAST].family;
    int64_t copied[READING_COUNT] = {0}, others = 0;
    VEC_FOREACH (now, last) {
        for (size_t i = 0; i < READING_COUNT; i++) {
            const struct usage *usage = usage_find(&evidence->readings[i].family, now->pid);
            if (!usage || evidence->readings[i].family.count != last->count)
                return;
            copied[i] += usage->anonymous_bytes - (usage->own_bytes - usage->shared_bytes);
        }
        others += now->pid == evidence->pid ? 0 : now->anonymous_bytes;
    }
    double rate = evidence_rate(evidence, copied);
    if (last->count < 2 || rate <= 0 ||
        copied[READING_LAST] - copied[READING_FIRST] < evidence_least_growth(evidence) * 4)
        return;

    // What the subject maps is in the other findings, whoever else maps it too.
    const struct usage *subject = usage_find(last, evidence->pid);
    int64_t bytes = subject ? others + subject->anonymous_bytes - subject->own_bytes : others;
    findings_add(
        findings,
        (struct finding){
            .kind = FINDING_MAPPINGS,
            .bytes = MAX(bytes, copied[READING_LAST] - copied[READING_FIRST]),
            .growth_bytes_per_s = rate,
            .what = xasprintf("copies of pages that its %s processes shared after a fork, made as "
                              "each writes to them",
                              units_count((double)last->count).text),
            .advice = xstrdup(
                "Find what writes to the inherited memory, such as reference counts or a garbage "
                "collector; `heapsnap -p` with `--type faults` on a child shows it."),
            .evidence =
                xstrdup("The family's anonymous memory grew, in proportion, while each process's "
                        "own size did not. The figure is what the family has beyond one process."),
        });
}
