// heapsnap help, and the text of --help.
#include "cli/help.h"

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

struct help_settings {
    const struct command *command;
    void (*print_all)(FILE *out);
};

static struct error *set_format(void *context, const char *value)
{
    struct help_settings *settings = context;
    if (strcmp(value, "man") == 0)
        settings->print_all = help_print_manual;
    else if (strcmp(value, "bash") == 0)
        settings->print_all = help_print_bash;
    else if (strcmp(value, "zsh") == 0)
        settings->print_all = help_print_zsh;
    else
        return error_new(ERR_USAGE, "'%s' is not man, bash or zsh", value);
    return NULL;
}

static struct error *set_command(void *context, const char *value)
{
    struct help_settings *settings = context;
    if (settings->command)
        return error_new(ERR_USAGE, "name only one command");
    return command_find(value, &settings->command);
}

static const struct command_option options[] = {
    {"format", 0, "man|bash|zsh", "print the manual page, or a shell's completion", set_format, 0},
    {0},
};

static int run_help(int argc, char **argv)
{
    struct help_settings settings = {0};
    int status = EXIT_OK;
    if (!command_parse(&cmd_help, argc, argv, &settings, &status))
        return status;
    if (settings.print_all && settings.command)
        return message_failure(error_new(ERR_USAGE, "--format covers every command; name none"));

    if (settings.print_all)
        settings.print_all(stdout);
    else
        help_print(stdout, settings.command ? settings.command : commands[0]);
    return EXIT_OK;
}

const struct command cmd_help = {
    .name = "help",
    .synopsis = "help [COMMAND | --format man|bash|zsh]",
    .summary = "Show a command's options, the manual page or a shell's completion",
    .options = options,
    .add_argument = set_command,
    .run = run_help,
};
