// heapsnap help.
#include <string.h>

#include "cli/help/help.h"
#include "cli/parse.h"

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
