// What every output format is given: a profile that has been merged, filtered and perhaps diffed,
// the metric to show, and for a folder the series.
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "profile/profile.h"
#include "profile/series.h"

enum report_view {
    VIEW_DEFAULT,
    VIEW_FLAT,
    VIEW_CUM,
    VIEW_STACKS,
    VIEW_GROWTH,
    VIEW_FLAME,
    VIEW_GRAPH,
};

#define REPORT_TOP_DEFAULT UINT64_MAX

/** The texts are borrowed, and each may be NULL. */
struct report_request {
    VEC(const char *) paths;  // files, or one folder
    VEC(const char *) wheres; // KEY=VALUE; a sample needs all of these labels
    const char *base, *metric, *focus, *ignore, *exe, *sysroot;
    enum report_view view;
    uint64_t top;           // 0 for all, or REPORT_TOP_DEFAULT
    bool keeps_detail;      // see struct merger
    bool is_series;         // the paths are the profiles of a series, as a folder's files are
    bool needs_charted;     // a series' charted stacks, at every profile
    bool needs_all_metrics; // a series for each type of value

    /** Is offered each file first, and sets *@ret if it takes it. May be NULL. */
    struct error *(*read_other)(const struct report_request *request, const char *path,
                                string_list *warnings, struct profile **ret);
};

struct report {
    struct profile *profile; // of a series, the last profile; with a base, the difference
    size_t metric;           // an index into its types
    char *title;
    enum report_view view;
    uint64_t top;
    bool is_diff, is_filtered;
    int64_t base_totals[PROFILE_MAX_TYPES];
    char *compared, *base; // the names of a diff's sides
    struct series *series; // or NULL; its stacks are the profile's samples
    string_list notes;     // what a reader should know: the filters, the base, the comments
};

void report_free(struct report *report);
DEFINE_CLEANUP(struct report *, report_free)

const char *report_metric(const struct report *report);
const char *report_unit(const struct report *report);

/** A value of the metric, with a sign in a diff. */
struct units_text report_amount(const struct report *report, double value);

/** Whether the view is of a series' growth, as it is by default if there is no base. */
bool report_shows_growth(const struct report *report);

/** Whether a chart of the series can have RSS on the metric's axis. */
bool report_shows_rss(const struct report *report);

/** How many of @count rows to show, if @usual is the default. */
size_t report_limit(const struct report *report, size_t count, size_t usual);

// The caller frees these texts.

/** One line: the total, and how it has changed. */
char *report_headline(const struct report *report);

/** A sentence on the climax of its series, or NULL. */
char *report_climax(const struct report *report);

/** NULL if there is something to show. */
char *report_why_empty(const struct report *report);

/** `#2 inner < caller < its caller`, for the charted stack in @place. */
char *report_charted_name(const struct report *report, size_t place);
