#include "cli/version.h"

#include "config.h"
#include "format/format.h"

void version_print(FILE *out)
{
    fputs(PACKAGE_STRING "\n", out);
    for (const struct format *format = formats; format->name; format++) {
        if (!format->write)
            fprintf(out, "Lacks the format %s, which needs %s\n", format->name, format->library);
    }
#ifndef HAVE_NCURSES
    fputs("Lacks top, which needs ncurses\n", out);
#endif
#ifndef HAVE_CURL
    fputs("Lacks serve --push, which needs libcurl\n", out);
#endif
#ifdef STATIC_BINARY
    fputs("Lacks downloads from debuginfod, which need a dynamic build\n", out);
#endif
}
