// heapsnap report: read profiles or a series, and write them in some format.

#include "base/file.h"
#include "cli/command.h"
#include "cli/frames.h"
#include "cli/input.h"
#include "cli/message.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/render.h"
#include "cli/report_core.h"

struct report_settings {
    struct report_request request;
    const char *output;
    const struct format *format;
};

#define FIELD(name) offsetof(struct report_settings, name)

static struct error *set_view(void *field, const char *value)
{
    for (enum report_view view = 0; format_view_names[view]; view++) {
        if (strcmp(value, format_view_names[view]) == 0) {
            *(enum report_view *)field = view;
            return NULL;
        }
    }
    return error_new(ERR_USAGE, "'%s' is not flat, cum, stacks, growth, flame or graph", value);
}

static struct error *add_path(void *settings, const char *value)
{
    VEC_PUSH(&((struct report_settings *)settings)->request.paths, value);
    return NULL;
}

static struct error *add_where(void *settings, const char *value)
{
    if (*value == '=' || !strchr(value, '='))
        return error_new(ERR_USAGE, "'%s' is not KEY=VALUE, such as pid=4242", value);
    VEC_PUSH(&((struct report_settings *)settings)->request.wheres, value);
    return NULL;
}

static const struct command_option options[] = {
    {"output", 'o', "FILE", "its extension picks the format; default: standard output",
     command_set_text, FIELD(output)},
    {"format", 0, "NAME", "text html svg pdf png xlsx csv json dot folded callgrind pprof",
     render_set_format, FIELD(format)},
    {"view", 0, "NAME", "tables: flat cum stacks growth; pictures: flame growth graph", set_view,
     FIELD(request.view)},
    {"base", 0, "FILE", "show the change since this profile", command_set_text,
     FIELD(request.base)},
    {"metric", 0, "NAME", "inuse_space, peak_space, alloc_objects...; default: the profile's own",
     command_set_text, FIELD(request.metric)},
    {"focus", 0, "RE", "only stacks with a function, file or module that matches", command_set_text,
     FIELD(request.focus)},
    {"ignore", 0, "RE", "no stacks with one that matches", command_set_text, FIELD(request.ignore)},
    {"where", 0, "KEY=VALUE", "only samples with this label, such as pid=4242; may be repeated",
     add_where, 0},
    {"top", 0, "N", "rows of a table, or nodes of a graph; 0 for all", command_set_count,
     FIELD(request.top)},
    {"exe", 0, "FILE", "the program, to name frames that have no names", command_set_text,
     FIELD(request.exe)},
    {"sysroot", 0, "DIR", "where the program's libraries are", command_set_text,
     FIELD(request.sysroot)},
    FRAMES_OPTIONS,
    INPUT_DEBUG_DIR_OPTION,
    {0},
};

static struct error *choose_format(struct report_settings *settings)
{
    const char *output = settings->output;
    if (!settings->format)
        settings->format = format_of_path(output);
    if (!settings->format && strchr(file_base_name(output), '.'))
        return error_new(ERR_USAGE, "no format goes with the name '%s'; add --format", output);
    if (!settings->format)
        settings->format = formats;
    if (settings->format->is_binary)
        TRY(output_check_binary(output, settings->format->name));
    return format_prepare(settings->format, &settings->request);
}

static struct error *report(struct report_settings *settings)
{
    TRY(choose_format(settings));
    AUTO(outfile_closep) struct outfile *file = NULL;
    TRY(outfile_open(settings->output, RENDER_FILE_MODE, &file));
    return render_report(&settings->request, NULL, settings->format, file);
}

static int run_report(int argc, char **argv)
{
    struct report_settings settings = {
        .request.top = REPORT_TOP_DEFAULT, .request.read_other = report_read_core, .output = "-"};
    int status = EXIT_OK;
    if (command_parse(&cmd_report, argc, argv, &settings, &status)) {
        struct error *err = report(&settings);
        status = err ? message_failure(err) : EXIT_OK;
    }
    free(settings.request.paths.items);
    free(settings.request.wheres.items);
    return status;
}

const struct command cmd_report = {
    .name = "report",
    .synopsis = "report FILE...|DIR [--base FILE] [-o OUT] [OPTION...]",
    .summary = "Show profiles, their difference or a series as a table, a page or a picture",
    .options = options,
    .add_argument = add_path,
    .run = run_report,
};
