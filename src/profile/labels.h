// What the user says a profile is of: a service, and labels such as version=1.2. They go into the
// profile's comments. On its samples they would keep one version's stacks from matching another's.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define LABELS_MAX 20
#define LABELS_MAX_KEY_BYTES 63
#define LABELS_MAX_VALUE_BYTES 255

/** Start it as all zeros. It borrows the texts that it is given, and needs no freeing. */
struct labels {
    const char *service; // or NULL
    struct label {
        char key[LABELS_MAX_KEY_BYTES + 1];
        const char *value;
    } items[LABELS_MAX];
    size_t count;
};

/** These fail with ERR_USAGE. @text is KEY=VALUE. */
MUST_CHECK struct error *labels_set_service(struct labels *labels, const char *name);
MUST_CHECK struct error *labels_add(struct labels *labels, const char *text);

/** The value of @key, or NULL. */
const char *labels_find(const struct labels *labels, const char *key);

/** Adds the comments `Service: NAME` and `Label: KEY=VALUE`, unless @profile has them. */
void labels_apply(const struct labels *labels, struct profile *profile);
