#include "cli/recording/destination.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/output.h"
#include "format/pprof.h"

#define PPROF_SUFFIX ".pb.gz"

char *destination_default_name(const struct process *process, const char *suffix)
{
    AUTO(freep) char *name = xstrdup(process->name);
    for (char *at = name; *(at += strspn(at, TEXT_PORTABLE_CHARS));)
        *at = '_';

    // A second recording within the same second takes the next second's name.
    for (time_t now = time(NULL);; now++) {
        char stamp[32];
        strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime(&now));
        char *path = xasprintf("heapsnap.%s.%d.%s%s", name, process->pid, stamp, suffix);
        if (access(path, F_OK) != 0)
            return path;
        free(path);
    }
}

static struct error *with_remedy(struct error *failure)
{
    AUTO(error_freep) struct error *err = failure;
    return err ? error_new(ERR_OS, "%s; choose another file with -o", err->message) : NULL;
}

static struct error *open_file(const char *path, const struct format *format, struct outfile **ret)
{
    if (format->is_binary)
        TRY(output_check_binary(path, format->keeps_detail ? "a profile" : format->name));
    return with_remedy(outfile_open(path, STORE_FILE_MODE, ret));
}

// The folder of an earlier series is continued, but no link is followed.
static char *choose_folder(const char *stem)
{
    char *path = xstrdup(stem);
    struct stat info;
    for (unsigned number = 2; lstat(path, &info) == 0 && !S_ISDIR(info.st_mode); number++) {
        free(path);
        path = xasprintf("%s-%u", stem, number);
    }
    if (strcmp(path, stem) != 0)
        message("'%s' is no folder, and is kept; the series goes into '%s'", stem, path);
    AUTO(freep) char *bare = path;
    return xasprintf("%s/", bare);
}

// The pprof file is named after the report, and the series' folder likewise.
static struct error *open_report(struct destination *destination, const char *output,
                                 bool is_series)
{
    destination->report_path = output ? output : "-";
    destination->request.top = REPORT_TOP_DEFAULT;
    TRY(format_prepare(destination->format, &destination->request));
    TRY(open_file(destination->report_path, destination->format, &destination->report_file));
    if (outfile_takes_holes(destination->report_file) && output) {
        size_t stem_bytes = format_stem_bytes(output);
        bool needs_suffix = is_series && (!output[stem_bytes] || !stem_bytes);
        destination->stem =
            xasprintf("%.*s%s", (int)stem_bytes, output, needs_suffix ? ".series" : "");
    }
    return NULL;
}

// Afterwards it would be too late to name another file.
static struct error *check_inputs(const struct destination *destination,
                                  const struct process *process)
{
    bool replaces = (destination->file && outfile_replaces(destination->file)) ||
                    (destination->report_file && outfile_replaces(destination->report_file));
    return replaces ? output_check_spares(process) : NULL;
}

struct error *destination_open(struct destination *destination,
                               const struct record_settings *settings,
                               const struct process *process)
{
    const char *output = settings->output;
    const struct format *pprof = format_named("pprof"), *format = settings->format;
    bool is_series = settings->every.ns || settings->every.bytes;
    if (!format && output)
        format = format_of_path(output);

    if (format && format != pprof) {
        destination->format = format;
        TRY(open_report(destination, output, is_series));
    } else if (is_series && output && (format_of_path(output) || strcmp(output, "-") == 0)) {
        return error_new(ERR_USAGE, "--every writes many profiles; name a folder with -o");
    } else if (output) {
        destination->path = xstrdup(output);
    }
    if (!destination->path && !destination->stem) {
        AUTO(freep) char *name = destination_default_name(process, is_series ? "" : PPROF_SUFFIX);
        destination->stem = text_copy_without(name, PPROF_SUFFIX);
    }
    if (is_series) {
        destination->path = destination->path ?: choose_folder(destination->stem);
        TRY(with_remedy(store_open(&destination->store, destination->path,
                                   record_types[settings->record.type].name)));
        return check_inputs(destination, process);
    }

    TRY(destination->path ? open_file(destination->path, pprof, &destination->file)
                          : with_remedy(outfile_open_chosen(destination->stem, PPROF_SUFFIX,
                                                            STORE_FILE_MODE, &destination->file)));
    TRY(check_inputs(destination, process));
    destination->path = destination->path ?: xstrdup(outfile_path(destination->file));
    AUTO(freep)
    char *prefix = outfile_takes_holes(destination->file)
                       ? xstrndup(destination->path, format_stem_bytes(destination->path))
                       : destination_default_name(process, "");
    store_init(&destination->store, prefix);
    return NULL;
}

void destination_close(struct destination *destination)
{
    outfile_close(destination->file);
    outfile_close(destination->report_file);
    store_free(&destination->store);
    free(destination->request.paths.items);
    free(destination->path);
    free(destination->stem);
}

bool destination_takes_stdout(const struct destination *destination)
{
    return (destination->file && outfile_is_stdout(destination->file)) ||
           (destination->report_file && outfile_is_stdout(destination->report_file));
}

static struct error *save(const struct profile *profile, struct outfile *file)
{
    TRY(pprof_write(profile, file));
    return outfile_commit(file);
}

// A recording cannot be made again, so a disk that has filled up meanwhile must not cost it.
static char *save_elsewhere(const struct process *process, const struct profile *profile)
{
    AUTO(freep) char *name = destination_default_name(process, "");
    AUTO(freep) char *stem = xasprintf("%s/%s", file_temp_folder("/tmp"), name);
    AUTO(outfile_closep) struct outfile *file = NULL;
    if (error_failed(outfile_open_chosen(stem, PPROF_SUFFIX, STORE_FILE_MODE, &file)) ||
        error_failed(save(profile, file)))
        return NULL;
    message("saved the profile as '%s' instead", outfile_path(file));
    return xstrdup(outfile_path(file));
}

int destination_save(struct destination *destination, struct profile *profile,
                     const struct process *process)
{
    int status = EXIT_OK;
    bool is_series = !destination->file;
    AUTO(freep) char *path = TAKE(destination->path);
    struct error *err =
        is_series ? store_add(&destination->store, profile) : save(profile, destination->file);
    if (err) {
        status = message_failure(err);
        destination->path = save_elsewhere(process, profile);
    } else if (is_series || !outfile_is_stdout(destination->file)) {
        destination->path = xstrdup(is_series ? path : outfile_path(destination->file));
    }
    if (!err && !is_series)
        output_tell_name(destination->file, destination->stem, PPROF_SUFFIX);
    if (!destination->format)
        return status;

    VEC_PUSH(&destination->request.paths, is_series ? path : outfile_path(destination->file));
    err = render_report(&destination->request, is_series ? NULL : profile, destination->format,
                        destination->report_file);
    if (err || outfile_is_stdout(destination->report_file))
        destination->report_path = NULL;
    return err ? message_failure(err) : status;
}
