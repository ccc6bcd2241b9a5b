// A profile: values attached to stacks, with every name inside. Each source makes one and each
// format takes one. The model is pprof's. Things refer to each other by index, and strings are
// sanitized as they come in, so that no format can pass control characters on.
#pragma once

#include "base/intern.h"

#define PROFILE_MAX_TYPES 8
#define PROFILE_MAX_DEPTH 4096 // of a stack that is read from a file, inlined frames included
#define PROFILE_NO_MAPPING UINT32_MAX

#define PROFILE_DROPPED_COMMENT "Lost"      // the topic of the comments on events that were dropped
#define PROFILE_PROCESS_COMMENT "Process: " // starts the comment that names what was profiled

typedef uint32_t profile_string; // 0 is the empty string

struct profile_type {
    profile_string name, unit;
};

struct profile_mapping {
    uint64_t start, end, file_offset;
    profile_string path, build_id;
    bool has_lines;
};

struct profile_function {
    profile_string name, symbol, file;
};

struct profile_line {
    uint32_t function;
    int32_t line;
};

/** An address. Its lines are the innermost inlined function first and the real one last. */
struct profile_location {
    uint64_t addr;
    uint32_t mapping;
    uint32_t first_line, line_count;
};

/** Has a text or a number. */
struct profile_label {
    profile_string key, text;
    int64_t number;
    profile_string unit; // of the number
};

struct profile_sample {
    int64_t values[PROFILE_MAX_TYPES];
    uint32_t first_frame, frame_count; // innermost first
    uint32_t first_label, label_count;
};

struct profile {
    struct intern strings;
    struct intern functions;
    VEC(struct profile_type) types;
    VEC(struct profile_mapping) mappings; // the program comes first
    VEC(struct profile_location) locations;
    VEC(struct profile_line) lines;
    VEC(struct profile_sample) samples;
    VEC(uint32_t) frames; // locations
    VEC(struct profile_label) labels;
    VEC(profile_string) comments;
    VEC(profile_string) wrappers; // see blame_learn_wrappers(); they are not stored
    struct profile_type period_type;
    int64_t period;
    int64_t time_ns, duration_ns; // when it began, since 1970, and how long it took
    profile_string default_type;  // the name of the type to show; if empty, the last
    int64_t rss_bytes;            // of the process when it ended; 0 if unknown
    int64_t oom_kills;            // 1 if the OOM killer ended the process
    int64_t run_ns;               // in a series, when the recording began; 0 if unknown
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

profile_string profile_intern(struct profile *profile, const char *text);
const char *profile_text(const struct profile *profile, profile_string string);

struct profile_type profile_type_of(struct profile *profile, const char *name, const char *unit);
const struct profile_function *profile_function(const struct profile *profile, uint32_t index);

uint32_t profile_intern_function(struct profile *profile, const char *name, const char *symbol,
                                 const char *file);

/** Adds alloc_objects, alloc_space, inuse_objects and inuse_space, as Go has them. */
void profile_add_heap_types(struct profile *profile);

/** The index of the type called @name, or -1. */
int profile_find_type(const struct profile *profile, const char *name);

/** The sum of all samples' values of one type. */
int64_t profile_total(const struct profile *profile, size_t type);

/** A profile with the same strings, functions, mappings and locations, and nothing else. */
struct profile *profile_copy_places(const struct profile *profile);

/** Starts a location and returns its index. Its lines must follow. */
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t addr);
void profile_add_line(struct profile *profile, const char *function, const char *symbol,
                      const char *file, int line);

/** Starts a sample with a value for each type. Its frames and labels must follow. */
void profile_add_sample(struct profile *profile, const int64_t *values);
void profile_add_frame(struct profile *profile, uint32_t location);
void profile_add_label(struct profile *profile, struct profile_label label);
