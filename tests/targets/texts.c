// "add N" leaks N sets of strings, each at the start of a block of its own. "distinct N" leaks N
// strings that all differ, "freed N" frees N, and "repeated" fills one block with a string and
// answers with that block's usable size.
#include <malloc.h>

#include "target.h"

static __attribute__((format(printf, 2, 3))) void leak(size_t bytes, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(keep(calloc(bytes, 1)), bytes, format, args);
    va_end(args);
}

static void add_set(unsigned number)
{
    unsigned hash = number * 0x9e3779b9;
    leak(100, "the same every %s", "time");
    leak(100, "the same every %s", "time");
    leak(100, "session %u of user%u", number, number % 7);
    leak(100, "object %08x%08x at 0x%x", hash | 0x10, ~hash, number);
    leak(100, "request %08x-1234-4abc-8def-%012x done", hash, number);
    leak(100, "gr%s", "\xc3\xbc\xc3\x9f\x65 \xe4\xb8\x96\xe7\x95\x8c \xf0\x9f\x99\x82");
    leak(100, "%ccmd|\"calc\"", '=');
    leak(100, "before\033%s\tafter\xc2\x9b\xe2\x80%ctail", "[2J", 0xae);
    leak(4000, "in a large %s", "block");
    unsigned short *wide = keep(calloc(100, 1));
    for (size_t i = 0; i < 9; i++)
        wide[i] = i == 4 ? 0x416 : (unsigned short)"wide?text"[i];
}

static void add_freed(long count)
{
    char *block = keep(calloc((size_t)count + 1, 32));
    for (long i = 1; i <= count; i++)
        snprintf(block + i * 32, 32, "in %s memory", "freed");
    free(keep(block));
}

static size_t add_repeated(void)
{
    char *block = keep(malloc(1 << 20));
    for (long at = 0; at < 1 << 20; at += 16)
        snprintf(block + at, 16, "again %s again", "and");
    return malloc_usable_size(block);
}

int main(void)
{
    unsigned added = 0;
    for (size_t usable;; reply("%zu", usable ?: added)) {
        long count;
        const char *command = next_command(&count);
        bool distinct = IS(command, "distinct");
        usable = IS(command, "repeated") ? add_repeated() : 0;
        if (IS(command, "freed"))
            add_freed(count);
        if (usable || IS(command, "freed"))
            continue;
        for (; count > 0; count--, added++) {
            char word[8] = "";
            for (unsigned left = added, i = 0; i < 7; i++, left /= 16)
                word[i] = (char)('k' + left % 16);
            distinct ? leak(24, "%s %u", word, added) : add_set(added);
        }
    }
}
