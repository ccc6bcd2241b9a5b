#include "cli/message.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/terminal.h"

#define ERASE_LINE "\r\033[K"

static bool progress_shown;
static const char *command_name;

void message_set_command(const char *name)
{
    command_name = name;
}

void message_clear_progress(void)
{
    if (progress_shown)
        fputs(ERASE_LINE, stderr);
    progress_shown = false;
}

void message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(freep) char *text = xvasprintf(format, args);
    va_end(args);

    AUTO(freep) char *clean = text_sanitize(text);
    message_clear_progress();
    fprintf(stderr, "heapsnap: %s\n", clean);
}

int message_failure(struct error *error)
{
    bool usage = error->code == ERR_USAGE;
    if (usage && command_name)
        message("%s; see heapsnap %s --help", error->message, command_name);
    else
        message("%s%s", error->message, usage ? "; see heapsnap --help" : "");
    error_free(error);
    return usage ? EXIT_USAGE : EXIT_FAILED;
}

// A job in the background would write over the shell's prompt.
static bool owns_terminal(void)
{
    const char *terminal = getenv("TERM");
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && !(terminal && strcmp(terminal, "dumb") == 0);
}

void message_progress(const char *format, ...)
{
    if (!owns_terminal())
        return;
    va_list args;
    va_start(args, format);
    AUTO(freep) char *text = xvasprintf(format, args);
    va_end(args);

    // A line that wraps could not be erased.
    fprintf(stderr, ERASE_LINE "%.*s", text_fit(text, terminal_columns(stderr) - 1), text);
    progress_shown = true;
}
