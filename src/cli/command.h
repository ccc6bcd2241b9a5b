// Commands and their options. One table for each drives both parsing and --help.
#pragma once

#include <stdio.h>

#include "base/error.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_TOO_COSTLY = 4,
};

struct command_option {
    const char *name; // NULL ends the table
    char letter;      // or 0
    const char *value_name;
    const char *help;

    /** Stores @value in the command's settings. Fails with ERR_USAGE. */
    struct error *(*set)(void *settings, const char *value);
};

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const struct command_option *options;

    /** @argv[0] is not an argument. Returns an exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct command cmd_record;

/** Parses @argv into @settings. Returns true if the command is to go on. Otherwise it has printed
 *  the help or the error, and *@ret_status is the exit status. */
bool command_parse(const struct command *command, int argc, char **argv, void *settings,
                   int *ret_status);

void command_print_help(const struct command *command, FILE *out);
