// Memory that is free, and that the allocator keeps.
#include "explain/findings.h"

void cause_fragmentation(struct findings *findings)
{
    const struct evidence *evidence = findings->evidence;
    const struct look *look = &evidence->now;
    int64_t bytes = look->regions.bytes[REGION_FREE];
    if (!look->is_walked)
        return;
    findings_add(findings,
                 (struct finding){
                     .kind = FINDING_FRAGMENTATION,
                     .bytes = bytes,
                     .growth_bytes_per_s = findings_rate(
                         findings, evidence->before.regions.bytes[REGION_FREE], bytes),
                     .what = spare_locate(&look->regions.spare),
                     .advice = spare_advise(&look->regions.spare),
                     .evidence = xstrdup(
                         "These are the resident pages of the heap, less the blocks in use."),
                 });
}
