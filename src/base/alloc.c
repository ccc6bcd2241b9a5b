#include "base/alloc.h"

#include <stdio.h>
#include <string.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        fputs("heapsnap: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *xzalloc(size_t bytes)
{
    return xcalloc(1, bytes);
}

void *xcalloc(size_t count, size_t item_bytes)
{
    return checked(calloc(MAX(count, 1), MAX(item_bytes, 1)));
}

void *xreallocarray(void *items, size_t count, size_t item_bytes)
{
    return checked(reallocarray(items, MAX(count, 1), MAX(item_bytes, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t max_bytes)
{
    return checked(strndup(text, max_bytes));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}
