// Commands and their options. One table for each drives parsing, --help, the manual page and
// the completions.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "cli/message.h"

/** Stores @value, which is NULL for a plain flag, in @field. Fails with ERR_USAGE. */
typedef struct error *command_setter(void *field, const char *value);

struct command_option {
    const char *name; // NULL ends the table
    char letter;      // or 0
    const char *value_name;
    const char *help;
    command_setter *set;
    size_t offset; // of its field in the command's settings
};

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const struct command_option *options;

    /** Gets the settings and each argument that is no option. NULL if there may be none. */
    command_setter *add_argument;

    /** The same for each argument after "--". If it is NULL, add_argument gets them. */
    command_setter *add_rest;

    /** @argv[0] is not an argument. Returns an exit status. */
    int (*run)(int argc, char **argv);
};

/** The limit on open files that heapsnap was started with, before it raised that. */
extern uint64_t command_file_limit;

/** Ends with NULL. The first is the default. */
extern const struct command *const commands[];

extern const struct command cmd_record, cmd_why;
extern const struct command cmd_gcore;
extern const struct command cmd_strings;
extern const struct command cmd_threads, cmd_leaks, cmd_census, cmd_doctor;
extern const struct command cmd_report, cmd_top, cmd_serve, cmd_help;

/** What every command takes besides its own options. They have no setters. */
extern const struct command_option command_common_options[];

/** Fails with ERR_USAGE, and a guess at what was meant. */
MUST_CHECK struct error *command_find(const char *name, const struct command **ret);

// Setters for a bool, a `const char *` that may not be empty, a pid_t, and a uint64_t.
command_setter command_set_flag, command_set_text, command_set_pid, command_set_count;
