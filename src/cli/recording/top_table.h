// The rows of `heapsnap top`: each stack's live bytes, and its rates over the last few seconds.
#pragma once

#include "profile/profile.h"

enum top_column {
    TOP_LIVE,
    TOP_GROWTH,
    TOP_ALLOCATION,
    TOP_COLUMNS,
};

struct top_row {
    double values[TOP_COLUMNS]; // bytes, and bytes a second
    double risen_bytes;         // since the first profile
};

/** Start it as all zeros. */
struct top_table {
    struct profile *profile;  // the latest; NULL before the first
    VEC(struct top_row) rows; // by sample
    struct top_row total;
    int64_t first_rss_bytes;
    index_list order;
    enum top_column sort;
};

/** Takes over @profile, the next capture of the same recording. */
void top_table_update(struct top_table *table, struct profile *profile);

/** The stack that has risen most of those that the process grows with, or NULL. */
const struct profile_sample *top_table_find_suspect(const struct top_table *table);

void top_table_sort(struct top_table *table, enum top_column column);
void top_table_free(struct top_table *table);
