// Allocation that cannot fail: running out of memory aborts. That is safe at any moment, because
// a target is left sound however heapsnap dies.
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/macros.h"

void *xzalloc(size_t bytes);
void *xcalloc(size_t count, size_t item_bytes);
void *xreallocarray(void *items, size_t count, size_t item_bytes);
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t max_bytes);
PRINTF(1) char *xasprintf(const char *format, ...);
char *xvasprintf(const char *format, va_list args);

/** For AUTO() on any pointer from this module. */
static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}
