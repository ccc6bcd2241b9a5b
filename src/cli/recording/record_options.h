// The options of `heapsnap record`.
#pragma once

#include "base/units.h"
#include "cli/command.h"
#include "record/session.h"

struct record_settings {
    pid_t pid;
    const char *name;
    VEC(char *) command; // ends with a NULL, which is not counted
    bool children;
    int member_fd;               // as in member.h; -1 for a heapsnap that is on its own
    int birth_fd;                // as in follow.h; 0 unless a command is followed
    const char *output;          // NULL for the default name
    const struct format *format; // NULL to go by the output's name
    struct units_time_or_size every;
    uint64_t top;
    bool leaks, fail_on_leak;
    bool max_overhead_given;
    struct record_options record;
};

extern const struct command_option record_option_table[];

/** For the options that `top` shares. Each takes the whole settings. */
command_setter record_set_sample, record_set_engine, record_set_max_overhead;

struct record_settings record_settings_default(void);

/** The command's add_rest. */
command_setter record_add_to_command;

/** Checks the options against each other, and fills in the defaults that depend on others. */
MUST_CHECK struct error *record_settings_finish(struct record_settings *settings);
