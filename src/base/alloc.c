#include "base/alloc.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define LOOKS_TO_EMPTY 8
#define LEAST_STEP_BYTES (256 * KIB)

static struct {
    uint64_t (*measure)(void);
    void (*refuse)(void);
    atomic_ullong left_bytes, taken_bytes; // at the last look, and since
    atomic_flag is_looking;
} watch = {.left_bytes = UINT64_MAX};

void alloc_watch(uint64_t (*measure)(void), void (*refuse)(void))
{
    watch.left_bytes = measure();
    watch.measure = measure;
    watch.refuse = refuse;
}

uint64_t alloc_left_bytes(void)
{
    return watch.left_bytes;
}

// Measuring allocates too.
static void measure_again(void)
{
    if (!watch.measure || atomic_flag_test_and_set(&watch.is_looking))
        return;
    watch.left_bytes = watch.measure();
    watch.taken_bytes = 0;
    atomic_flag_clear(&watch.is_looking);
}

bool alloc_has_room(size_t bytes)
{
    uint64_t step_bytes = watch.left_bytes / LOOKS_TO_EMPTY;
    if (atomic_fetch_add(&watch.taken_bytes, bytes) + bytes > MAX(step_bytes, LEAST_STEP_BYTES))
        measure_again();
    return bytes <= watch.left_bytes;
}

void alloc_fail(void)
{
    if (watch.refuse)
        watch.refuse();
    fputs("heapsnap: out of memory\n", stderr);
    abort();
}

static void *checked(void *pointer)
{
    if (!pointer)
        alloc_fail();
    return pointer;
}

void *xzalloc(size_t bytes)
{
    return xcalloc(1, bytes);
}

void *xcalloc(size_t count, size_t item_bytes)
{
    alloc_has_room(count * item_bytes);
    return checked(calloc(MAX(count, 1), MAX(item_bytes, 1)));
}

void *xreallocarray(void *items, size_t count, size_t item_bytes)
{
    alloc_has_room(count * item_bytes);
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
