#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/units.h"

#define USUAL_COLUMNS 80
#define LEAST_ROOM 12

static int assumed_fd = -1;

void terminal_assume_stdout(void)
{
    assumed_fd = STDOUT_FILENO;
}

size_t terminal_columns(FILE *out)
{
    int fd = fileno(out);
    struct winsize size;
    if (ioctl(fd >= 0 ? fd : assumed_fd, TIOCGWINSZ, &size) != 0)
        return TERMINAL_UNLIMITED;

    const char *text = getenv("COLUMNS");
    uint64_t columns;
    if (text && !error_failed(units_parse_count(text, TERMINAL_UNLIMITED, &columns)) && columns)
        return columns;
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

size_t terminal_room(FILE *out, size_t used_columns)
{
    size_t columns = terminal_columns(out);
    return MAX(columns, used_columns + LEAST_ROOM) - used_columns;
}

void terminal_wrap(FILE *out, size_t indent, const char *text)
{
    size_t room = terminal_room(out, indent);
    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space && !(space = strchr(text, ' ')))
            break;
        fprintf(out, "%.*s\n%*s", (int)(space - text), text, (int)indent, "");
        text = space + 1;
    }
    fprintf(out, "%s\n", text);
}
