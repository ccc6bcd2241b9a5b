// Folded stacks, for flamegraph.pl, speedscope and their kin: `outer;inner value`.
#include <inttypes.h>

#include "format/format.h"
#include "profile/tally.h"

// The format has no quoting, so its separator is written as other unfit bytes are.
static void write_name(FILE *out, const char *name)
{
    for (; *name; name++) {
        if (*name == ';')
            fputs("\\x3b", out);
        else
            putc_unlocked(*name, out);
    }
}

struct error *format_write_folded(const struct report *report, FILE *out)
{
    AUTO(tally_paths_free) struct tally_paths paths;
    tally_by_path(report->profile, report->metric, &paths);
    VEC_FOREACH (path, &paths.list) {
        for (size_t i = 0; i < path->depth; i++) {
            write_name(out, profile_text(report->profile, path->names[i]));
            putc_unlocked(i + 1 < path->depth ? ';' : ' ', out);
        }
        fprintf(out, "%" PRId64 "\n", path->value);
    }
    return NULL;
}
