// Where a recording goes: a pprof file or a series of them, and perhaps a report beside that.
// All is opened before the recording starts, so that a wrong path costs nothing.
#pragma once

#include "cli/recording/record_options.h"
#include "cli/render.h"
#include "format/store.h"

struct destination {
    char *path;           // of the pprof file, or the series' folder
    char *stem;           // of that, if heapsnap has chosen it; else NULL
    struct outfile *file; // NULL for a series
    struct store store;   // the series, or what SIGUSR1 adds beside the file

    const struct format *format; // of the report; NULL for none
    const char *report_path;
    struct outfile *report_file;
    struct report_request request;
};

/** @destination starts as all zeros, and is to be closed even if this fails. */
MUST_CHECK struct error *destination_open(struct destination *destination,
                                          const struct record_settings *settings,
                                          const struct process *process);
void destination_close(struct destination *destination);

/** Saves the last profile, and the report. It prints what fails, and returns an exit status.
 *  Afterwards destination->path is where the profile can be read from, or NULL. */
int destination_save(struct destination *destination, struct profile *profile,
                     const struct process *process);

bool destination_takes_stdout(const struct destination *destination);

/** heapsnap.NAME.PID.TIMESTAMP and @suffix, which nothing here is called yet. The caller frees it.
 */
char *destination_default_name(const struct process *process, const char *suffix);
