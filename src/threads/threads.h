// The stacks of an image's threads, with equal ones grouped.
#pragma once

#include "image/image.h"
#include "profile/profile.h"

struct threads_member {
    int64_t id;
    const char *name; // lives as long as the image
};

/** Threads with one stack. */
struct threads_group {
    size_t sample; // in the profile, of the first
    VEC(struct threads_member) members;
};

struct threads {
    struct profile *profile;          // a sample for each thread
    VEC(struct threads_group) groups; // the largest first
    size_t count, cut_count;          // of threads, and of those whose stack ends early
};

/** The image has its modules. */
MUST_CHECK struct error *threads_find(struct image *image, struct threads *ret);
void threads_free(struct threads *threads);
