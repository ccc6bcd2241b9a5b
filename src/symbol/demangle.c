#include "symbol/demangle.h"

#define HAVE_DECL_BASENAME 1 // or libiberty.h declares it against glibc's
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#undef ARRAY_SIZE // libiberty has its own
#include "base/alloc.h"

// A short symbol can expand without end, through references to its own parts.
#define MAX_NAME_BYTES (16 * KIB)

struct output {
    char text[MAX_NAME_BYTES];
    size_t length;
    jmp_buf overflow;
};

static void append(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    if (length >= sizeof(output->text) - output->length)
        longjmp(output->overflow, 1);
    memcpy(output->text + output->length, piece, length);
    output->length += length;
}

char *demangle(const char *symbol)
{
    struct output output;
    if (setjmp(output.overflow))
        return xstrdup(symbol);

    // Rust comes first: its older names are valid C++ names too, with a hash on the end.
    output.length = 0;
    if (rust_demangle_callback(symbol, 0, append, &output))
        return xstrndup(output.text, output.length);
    output.length = 0;
    if (cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, append, &output))
        return xstrndup(output.text, output.length);
    return xstrdup(symbol);
}
