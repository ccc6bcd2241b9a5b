// What a heap holds, by type and by size, and where the resident memory goes.
#pragma once

#include "analysis/regions.h"

struct census_row {
    char *name;
    struct heap_total total;
};

typedef VEC(struct census_row) census_rows; // the most bytes first

void census_rows_free(census_rows *rows);

/** Starts as all zeros. */
struct census {
    struct heap heap;
    struct heap_total in_use, free;
    census_rows types, sizes;
    struct regions regions;
    bool is_growth;
};

MUST_CHECK struct error *census_take(struct image *image, struct census *census);
void census_free(struct census *census);

/** Turns @census into what has been added since @base. */
void census_subtract(struct census *census, const struct census *base);

/** What takes the most, what that means, and the usual remedy. The caller frees it. */
char *census_verdict(const struct census *census);
