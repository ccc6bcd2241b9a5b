// What can be recorded, and the words for each.
#pragma once

#include "record/engine/engine.h"

enum record_type {
    RECORD_HEAP,
    RECORD_CPU,
    RECORD_MMAP,
    RECORD_FAULTS,
    RECORD_TYPE_COUNT
};

struct record_type_info {
    const char *name;
    const struct engine_ops *engine; // NULL where there is a choice
    const char *label;               // the key of the one label that a stack can have
    const char *item, *event;        // what is held, and what makes one: "block", "allocation"
    const char *freed;               // what ends one
    const char *idle;                // why nothing was seen
};

extern const struct record_type_info record_types[RECORD_TYPE_COUNT];

/** Fails with ERR_USAGE. */
MUST_CHECK struct error *record_type_named(const char *name, enum record_type *ret);
