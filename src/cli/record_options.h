// The options of `heapsnap record`.
#pragma once

#include "cli/command.h"
#include "record/recorder.h"

struct record_settings {
    pid_t pid;
    const char *output; // NULL for the default name
    uint64_t top;
    bool max_overhead_given;
    struct record_options record;
};

extern const struct command_option record_option_table[];

struct record_settings record_settings_default(void);

/** Checks the options against each other, and fills in the defaults that depend on others. */
MUST_CHECK struct error *record_settings_finish(struct record_settings *settings);
