// What an analysis reads: a core, or a live process.
#pragma once

#include "cli/command.h"
#include "image/live.h"
#include "image/locate.h"

/** The first member of the settings of each command that has a source. */
struct source_settings {
    pid_t pid;
    const char *core_path;
    const char *sysroot, *exe;
    bool freeze;
};

#define SOURCE_FIELD(name) offsetof(struct source_settings, name)
// clang-format off
#define SOURCE_PID_OPTION \
    {"pid", 'p', "PID", "read a running process, not a core", command_set_pid, SOURCE_FIELD(pid)}
#define SOURCE_FREEZE_OPTION \
    {"freeze", 0, NULL, "keep it paused throughout; takes no extra memory", command_set_flag, \
     SOURCE_FIELD(freeze)}
#define SOURCE_BINARY_OPTIONS \
    {"sysroot", 0, "DIR", "where a core's binaries are; default: /", command_set_text, \
     SOURCE_FIELD(sysroot)}, \
    {"exe", 0, "FILE", "a core's program", command_set_text, SOURCE_FIELD(exe)}
// clang-format on

/** A command's add_argument. */
command_setter source_add_core;

/** Start it as SOURCE_INIT. */
struct source {
    struct process *process;
    struct locator locator;
    struct image *image;
    size_t warnings_shown;
};

#define SOURCE_INIT ((struct source){.locator.root_fd = -1})

/** Fails with ERR_USAGE unless the settings name one source. */
MUST_CHECK struct error *source_check(const struct source_settings *settings);

/** With @needs_modules, a core's binaries are looked for. */
MUST_CHECK struct error *source_open(const struct source_settings *settings,
                                     enum live_contents contents, bool needs_modules,
                                     struct source *source);

/** Prints the warnings that are new. */
void source_warn(struct source *source);

/** As image_finish(), and then prints the warnings. */
MUST_CHECK struct error *source_finish(struct source *source);

void source_close(struct source *source);

/** A live_options.before_freeze. */
void source_announce_freeze(const struct process *process, const char *reason);
