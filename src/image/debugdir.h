// The debug files that the user has pointed at, by build id, whatever they are called. There is one
// list for all of heapsnap, and it is filled before any thread starts.
#pragma once

#include "base/error.h"

#define DEBUGDIR_ANY_DEPTH 32

/** Adds the file @path, or those in that folder and up to @depth folders below it. */
MUST_CHECK struct error *debugdir_add(const char *path, int depth);

/** Opens the one with @build_id that tells the most, or returns -1. */
int debugdir_open(const char *build_id);

bool debugdir_is_empty(void);
