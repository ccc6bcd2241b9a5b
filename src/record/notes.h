// What a reader must know to judge a recording, in words: how it was made, what it cost and what
// it lost. The same notes close the summary and stand in the profile as comments.
#pragma once

#include "record/recorder.h"

struct note {
    const char *topic;
    char *text;
};

typedef VEC(struct note) notes;

/** @recorder has stopped. */
void notes_collect(const struct recorder *recorder, notes *list);
void notes_free(notes *list);

/** The parts of that. */
PRINTF(3) void notes_add(notes *list, const char *topic, const char *format, ...);
void notes_add_go(const struct recorder *recorder, notes *list);
void notes_add_cpu(const struct recorder *recorder, notes *list);
void notes_add_growth_hint(const struct recorder *recorder, notes *list);

/** Why the recording ended before its time, or NULL. The caller frees it. */
char *notes_early_end(const struct recorder *recorder);

/** Why there are no samples, and what to try; or NULL if there are some. The caller frees it. */
char *notes_why_empty(const struct recorder *recorder);

/** Whether the end of every block is seen: not so in a pool, or before a collection of Go's. */
bool notes_sees_ends(const struct recorder *recorder);
