// heapsnap help, and the text of --help.
#include "cli/help/help.h"

#include <string.h>

#include "base/alloc.h"
#include "cli/message.h"
#include "cli/terminal.h"

#define OPTION_COLUMNS 34
#define COMMAND_COLUMNS 11
#define STACKED_INDENT 8
#define LEAST_HELP_COLUMNS 30

// Where the help would be squeezed, it goes under what it explains.
static void print_entry(FILE *out, const char *term, size_t term_columns, const char *help)
{
    bool beside =
        strlen(term) < term_columns && terminal_room(out, term_columns) >= LEAST_HELP_COLUMNS;
    if (beside)
        fprintf(out, "%-*s", (int)term_columns, term);
    else
        fprintf(out, "%s\n%*s", term, STACKED_INDENT, "");
    terminal_wrap(out, beside ? term_columns : STACKED_INDENT, help);
}

static void print_option(FILE *out, const struct command_option *option)
{
    AUTO(freep)
    char *term = xasprintf(
        "  %3s --%s%s%s", option->letter ? (char[]){'-', option->letter, ',', '\0'} : "",
        option->name, option->value_name ? " " : "", option->value_name ? option->value_name : "");
    print_entry(out, term, OPTION_COLUMNS, option->help);
}

void help_print(FILE *out, const struct command *command)
{
    AUTO(freep) char *usage = xasprintf("heapsnap %s", command->synopsis);
    AUTO(freep) char *summary = xasprintf("%s.", command->summary);
    fputs("Usage: ", out);
    terminal_wrap(out, strlen("Usage: "), usage);
    fputc('\n', out);
    terminal_wrap(out, 0, summary);

    if (command == commands[0])
        terminal_wrap(out, 0, "If it has grown already, start with `heapsnap why -p PID`.");

    fputs("\nOptions:\n", out);
    for (const struct command_option *option = command->options; option->name; option++)
        print_option(out, option);
    for (const struct command_option *option = command_common_options; option->name; option++)
        print_option(out, option);
    if (command != commands[0])
        return;

    fputc('\n', out);
    terminal_wrap(out, 0, "Commands, each with a --help of its own:");
    for (const struct command *const *other = commands; *other; other++) {
        AUTO(freep) char *term = xasprintf("  %s", (*other)->name);
        print_entry(out, term, COMMAND_COLUMNS, (*other)->summary);
    }
}
