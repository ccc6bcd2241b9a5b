#include "record/overhead.h"

#include <math.h>

#include "base/clock.h"
#include "base/macros.h"

#define WINDOW_NS (OVERHEAD_WINDOW_SECONDS * NS_PER_S)
#define SPACING_NS (WINDOW_NS / (OVERHEAD_POINTS - 2))

void overhead_add(struct overhead *overhead, struct overhead_point point)
{
    overhead->latest = point;
    const struct overhead_point *last = &overhead->points[overhead->count % OVERHEAD_POINTS];
    if (point.elapsed_ns - last->elapsed_ns >= SPACING_NS)
        overhead->points[++overhead->count % OVERHEAD_POINTS] = point;
}

static double share(const struct overhead_point *from, const struct overhead_point *to,
                    uint64_t least_ns)
{
    uint64_t base_ns = MAX(to->elapsed_ns - from->elapsed_ns, to->cpu_ns - from->cpu_ns);
    return fmin((to->added_ns - from->added_ns) / (double)MAX(base_ns, least_ns), 1);
}

double overhead_overall(const struct overhead *overhead)
{
    struct overhead_point total = overhead->latest;
    total.added_ns += overhead->untrapped_ns;
    return share(&(struct overhead_point){0}, &total, 1);
}

double overhead_recent(const struct overhead *overhead, uint64_t window_ns)
{
    const struct overhead_point *from = NULL;
    for (size_t back = 0; back < OVERHEAD_POINTS && back <= overhead->count; back++) {
        from = &overhead->points[(overhead->count - back) % OVERHEAD_POINTS];
        if (overhead->latest.elapsed_ns - from->elapsed_ns >= window_ns)
            break;
    }
    return share(from, &overhead->latest, window_ns);
}
