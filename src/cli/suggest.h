// Finds the name that a mistyped word was meant to be.
#pragma once

#include <stddef.h>

/** Start it with the word and its length, and zeros. */
struct suggestion {
    const char *typed;
    size_t typed_bytes;
    const char *best; // NULL while no name has come close
    size_t best_cost;
};

/** Makes @name the best, if it is close and no earlier name was as close. */
void suggest_consider(struct suggestion *suggestion, const char *name);
