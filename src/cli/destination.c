#include "cli/destination.h"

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

// The pprof file is named after the report, and the series' folder likewise.
static struct error *open_report(struct destination *destination, const char *output,
                                 const char *suffix)
{
    destination->report_path = output ? output : "-";
    destination->request.top = REPORT_TOP_DEFAULT;
    TRY(format_prepare(destination->format, &destination->request));
    TRY(open_file(destination->report_path, destination->format, &destination->report_file));
    if (outfile_takes_holes(destination->report_file) && output) {
        size_t stem_bytes = format_stem_bytes(output);
        bool needs_suffix = *suffix == '/' && (!output[stem_bytes] || !stem_bytes);
        destination->path =
            xasprintf("%.*s%s%s", (int)stem_bytes, output, needs_suffix ? ".series" : "", suffix);
    }
    return NULL;
}

struct error *destination_open(struct destination *destination,
                               const struct record_settings *settings,
                               const struct process *process)
{
    const char *output = settings->output;
    const struct format *pprof = format_named("pprof"), *format = settings->format;
    bool is_series = settings->every.ns || settings->every.bytes;
    const char *suffix = is_series ? "/" : PPROF_SUFFIX;
    if (!format && output)
        format = format_of_path(output);

    if (format && format != pprof) {
        destination->format = format;
        TRY(open_report(destination, output, suffix));
    } else if (is_series && output && (format_of_path(output) || strcmp(output, "-") == 0)) {
        return error_new(ERR_USAGE, "--every writes many profiles; name a folder with -o");
    } else if (output) {
        destination->path = xstrdup(output);
    }
    if (!destination->path)
        destination->path = destination_default_name(process, suffix);
    if (is_series)
        return with_remedy(store_open(&destination->store, destination->path, "heap"));

    TRY(open_file(destination->path, pprof, &destination->file));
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
    AUTO(freep) char *name = destination_default_name(process, PPROF_SUFFIX);
    AUTO(freep) char *path = xasprintf("%s/%s", file_temp_folder("/tmp"), name);
    AUTO(outfile_closep) struct outfile *file = NULL;
    if (error_failed(outfile_open(path, STORE_FILE_MODE, &file)) ||
        error_failed(save(profile, file)))
        return NULL;
    message("saved the profile as '%s' instead", path);
    return TAKE(path);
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
        destination->path = xstrdup(path);
    }
    if (!destination->format)
        return status;

    VEC_PUSH(&destination->request.paths, path);
    err = render_report(&destination->request, is_series ? NULL : profile, destination->format,
                        destination->report_file);
    if (err || outfile_is_stdout(destination->report_file))
        destination->report_path = NULL;
    return err ? message_failure(err) : status;
}
