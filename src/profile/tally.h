// Sums of one type of a profile's values: by function, by stack, and by path of function names.
// Whatever comes to zero is left out, and the rest is ordered by size, ignoring the sign.
#pragma once

#include "profile/stack.h"

struct tally_function {
    profile_string name, file;
    int64_t flat; // where it is innermost
    int64_t cum;  // wherever it is, once a stack
};

typedef VEC(struct tally_function) tally_functions;

/** Functions of one name count as one. */
void tally_by_function(const struct profile *profile, size_t type, bool by_cum,
                       tally_functions *ret);

/** The indexes of the samples. */
void tally_by_stack(const struct profile *profile, size_t type, index_list *ret);

/** The sum of the values without their signs, which is the whole that shares refer to. */
double tally_magnitude(const struct profile *profile, size_t type);

struct tally_path {
    const profile_string *names; // outermost first
    size_t depth;
    int64_t value;
};

struct tally_paths {
    VEC(struct tally_path) list; // in alphabetical order, so that equal starts lie together
    struct intern store;
};

void tally_by_path(const struct profile *profile, size_t type, struct tally_paths *ret);
void tally_paths_free(struct tally_paths *paths);
