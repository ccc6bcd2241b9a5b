// Memory that is free, and that the allocator keeps.
#include "base/units.h"
#include "explain/findings.h"

void cause_fragmentation(struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    const struct look *look = &evidence->now;
    int64_t bytes = look->regions.bytes[REGION_FREE], trimmable = look->regions.trimmable_bytes;
    if (!look->is_walked)
        return;
    const char *rest = look->arena_count > 2
                           ? " The rest lies between blocks in use, or at the tops of arenas, "
                             "which MALLOC_ARENA_MAX limits."
                           : " The rest lies between blocks in use, or at the top of an arena.";
    findings_add(findings,
                 (struct finding){
                     .kind = FINDING_FRAGMENTATION,
                     .bytes = bytes,
                     .growth_bytes_per_s = findings_rate(
                         findings, evidence->before.regions.bytes[REGION_FREE], bytes),
                     .what = xasprintf("free memory in %s of glibc's",
                                       units_count_of((double)look->arena_count, "arena").text),
                     .advice = xasprintf("malloc_trim(0) would return about %s.%s",
                                         units_size((double)trimmable).text,
                                         trimmable < bytes / 10 * 9 ? rest : ""),
                     .evidence = xstrdup(
                         "These are the resident pages of the heap, less the blocks in use."),
                 });
}
