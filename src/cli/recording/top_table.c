#include "cli/recording/top_table.h"

#include <math.h>

#include "base/clock.h"
#include "profile/trend.h"
#include "record/capture.h"

#define SMOOTHING_SECONDS 5.0

static double change(const struct profile *before, const struct profile *now, size_t sample,
                     enum heap_value which)
{
    // The first profile of a Go program has its whole life in it.
    if (!before)
        return 0;
    bool was_there = sample < before->samples.count;
    return (double)(now->samples.items[sample].values[which] -
                    (was_there ? before->samples.items[sample].values[which] : 0));
}

void top_table_update(struct top_table *table, struct profile *profile)
{
    AUTO(profile_freep) struct profile *before = table->profile;
    table->profile = profile;
    double age = fmax(clock_seconds((uint64_t)profile->duration_ns), 1e-3);
    double seconds = fmax(age - (before ? clock_seconds((uint64_t)before->duration_ns) : 0), 1e-3);

    // A moving mean, which at the start is the mean of all that there is.
    double weight = expm1(-seconds / SMOOTHING_SECONDS) / expm1(-age / SMOOTHING_SECONDS);
    table->total = (struct top_row){0};
    table->first_rss_bytes = before ? table->first_rss_bytes : profile->rss_bytes;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        if (i == table->rows.count) {
            VEC_PUSH(&table->rows, {0});
            VEC_PUSH(&table->order, i);
        }
        double *values = table->rows.items[i].values;
        values[TOP_LIVE] = (double)profile->samples.items[i].values[HEAP_LIVE_BYTES];
        values[TOP_GROWTH] +=
            weight * (change(before, profile, i, HEAP_LIVE_BYTES) / seconds - values[TOP_GROWTH]);
        values[TOP_ALLOCATION] += weight * (change(before, profile, i, HEAP_ALLOC_BYTES) / seconds -
                                            values[TOP_ALLOCATION]);
        table->rows.items[i].risen_bytes += change(before, profile, i, HEAP_LIVE_BYTES);
        table->total.risen_bytes += table->rows.items[i].risen_bytes;
        for (size_t column = 0; column < TOP_COLUMNS; column++)
            table->total.values[column] += values[column];
    }
    top_table_sort(table, table->sort);
}

const struct profile_sample *top_table_find_suspect(const struct top_table *table)
{
    const struct profile *profile = table->profile;
    const struct profile_sample *suspect = NULL;
    double most_bytes = 0;
    if (!profile || clock_seconds((uint64_t)profile->duration_ns) < SMOOTHING_SECONDS)
        return NULL;
    VEC_FOREACH (row, &table->rows) {
        const struct profile_sample *sample = &profile->samples.items[row - table->rows.items];
        struct trend_rise rise = {row->risen_bytes, table->total.risen_bytes,
                                  (double)(profile->rss_bytes - table->first_rss_bytes),
                                  sample->values[HEAP_ALLOC_BYTES] >
                                      sample->values[HEAP_LIVE_BYTES]};
        // At half of its mean pace or more, so that what has levelled off is left out.
        bool goes_on = row->values[TOP_GROWTH] * clock_seconds((uint64_t)profile->duration_ns) >=
                       row->risen_bytes / 2;
        if (row->risen_bytes > most_bytes && goes_on && trend_is_net(&rise)) {
            suspect = sample;
            most_bytes = row->risen_bytes;
        }
    }
    return suspect;
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct top_table *table = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order =
        COMPARE(table->rows.items[b].values[table->sort], table->rows.items[a].values[table->sort]);
    return order ? order : COMPARE(a, b);
}

void top_table_sort(struct top_table *table, enum top_column column)
{
    table->sort = column;
    VEC_SORT_WITH(&table->order, compare_rows, table);
}

void top_table_free(struct top_table *table)
{
    profile_free(table->profile);
    free(table->rows.items);
    free(table->order.items);
}
