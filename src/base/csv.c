#include "base/csv.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

void csv_write_text(FILE *out, const char *text)
{
    AUTO(freep) char *clean = text_sanitize(text);
    char first = clean[strspn(clean, " ")];

    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", out);
    for (const char *at = clean; *at; at++) {
        if (*at == '"')
            putc_unlocked('"', out);
        putc_unlocked(*at, out);
    }
    putc_unlocked('"', out);
}
