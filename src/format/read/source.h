// Reads the files of one report: names their frames, filters them, and matches up their stacks.
#pragma once

#include "format/report.h"
#include "profile/filter.h"
#include "profile/merge.h"
#include "symbol/namer.h"

struct source {
    const struct report_request *request;
    string_list *warnings;
    struct namer *namer;
    regex_t *focus, *ignore;
    struct merger merger;
    char *program; // of the first profile that names one
    char *mixture; // says that they are not all of that program; else NULL
};

/** @source starts as all zeros, and is to be closed even if this fails. */
MUST_CHECK struct error *source_open(struct source *source, const struct report_request *request,
                                     string_list *warnings);
void source_close(struct source *source);

/** As load_file(), then filtered. */
MUST_CHECK struct error *source_read(struct source *source, const char *path, struct profile **ret,
                                     bool *ret_undated);

/** The index of the type called @name; or for NULL, of the profile's default. Fails with a list of
 *  the types that there are. */
MUST_CHECK struct error *source_find_metric(const struct profile *profile, const char *name,
                                            size_t *ret);
