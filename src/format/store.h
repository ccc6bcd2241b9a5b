// Writes a series: pprof files named PREFIX.000001.pb.gz and so on. It numbers them on from the
// highest that is there, and never replaces a file, even beside another writer.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define STORE_FILE_MODE 0666 // a profile holds none of the process's data

struct store {
    char *prefix;
    uint64_t number; // the highest so far; 0 until it has looked
    char *last_path; // of the file that it wrote last
};

/** A series beside other files, whose names start with @prefix. */
void store_init(struct store *store, const char *prefix);

/** A series in @folder, which it makes if need be. Fails if it could not write there. */
MUST_CHECK struct error *store_open(struct store *store, const char *folder, const char *name);

/** Dates @profile at its end, with no duration, as that marks a profile to other tools. */
MUST_CHECK struct error *store_add(struct store *store, const struct profile *profile);

/** The same for one that is encoded already. */
MUST_CHECK struct error *store_add_encoded(struct store *store, const byte_list *bytes);

/** Adds the paths of the files that are named as those of the series are, in order. */
void store_list(const struct store *store, string_list *paths);

void store_free(struct store *store);
