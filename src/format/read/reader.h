// What load.c asks of the reader of each format. Errors do not name the file.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/** Start it with a new profile. */
struct reading {
    struct profile *profile;
    const char *drop_frames, *keep_frames; // see filter_inner_frames(); NULL for none
    char *patterns[2];                     // owns them, if they came from the file
    bool starts_in_allocator;              // its stacks begin in a library of the allocator's
};

/** Text ends with a NUL, after @bytes, and its lines with a bare newline. */
typedef bool reader_detect(const uint8_t *data, size_t bytes);
typedef struct error *reader_parse(const uint8_t *data, size_t bytes, struct reading *reading);

reader_detect read_pprof_detect, read_heap_text_detect, read_cpu_detect, read_folded_detect;
reader_parse read_pprof, read_heap_text, read_cpu, read_folded;

/** Going by its start. */
bool reader_is_text(const uint8_t *data, size_t bytes);

MUST_CHECK struct error *reader_cut_short(const char *where);
MUST_CHECK struct error *reader_too_deep(void);

/** Adds a frame at @addr to the last sample. @locations, of uint32_t, remembers the addresses. */
void reader_add_address(struct profile *profile, struct intmap *locations, uint64_t addr);

/** Takes @text, a copy of /proc/PID/maps, and puts each location in its mapping. */
MUST_CHECK struct error *reader_place_addresses(struct profile *profile, const char *text,
                                                size_t bytes);
