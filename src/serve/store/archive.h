// The series that `serve` keeps, a shelf for each kind: in a folder, or else in memory.
//
// Heap profiles lie in the folder itself, and each other kind in a folder of its name inside. A
// file of ours says so in the comment of its gzip header, with its time, run and version. So there
// is no index to lose, a start reads no profile, and no other file is ever deleted.
#pragma once

#include "format/store.h"
#include "serve/store/retention.h"

struct archive {
    const struct serve_config *config;
    struct store stores[KIND_COUNT];
    shelf shelves[KIND_COUNT];
    uint64_t held_since_ns; // since when a reader has kept it from thinning; or 0
};

/** Makes the folders, and locks out another `serve` for as long as *@ret_lock_fd is open. Fails if
 *  they cannot be written, unless that is for want of room. */
MUST_CHECK struct error *archive_claim(const struct serve_config *config, int *ret_lock_fd);

void archive_open(struct archive *archive, const struct serve_config *config);
void archive_close(struct archive *archive);

/** Stores the profile in @blob, and only if that has worked, thins the series. */
MUST_CHECK struct error *archive_add(struct archive *archive, unsigned kind,
                                     const struct snapshot_facts *facts, int blob);

/** Drops the profiles whose files someone else has deleted. */
void archive_forget_missing(struct archive *archive);

/** A copy of a profile, in a blob. */
MUST_CHECK struct error *archive_fetch(const struct stored *stored, int *ret_blob);
