#include "cli/render.h"

#include <unistd.h>

#include "cli/message.h"
#include "format/read/build.h"

#define MAX_WARNINGS 20

struct error *render_set_format(void *field, const char *value)
{
    const struct format *format = *(const struct format **)field = format_named(value);
    return format ? NULL : error_new(ERR_USAGE, "there is no format '%s'", value);
}

struct error *render_report(const struct report_request *request, const struct profile *profile,
                            const struct format *format, struct outfile *file)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(report_freep) struct report *report = NULL;
    message_progress("reading");
    struct error *err = profile ? report_of_profile(request, profile, &warnings, &report)
                                : report_load(request, &warnings, &report);
    message_clear_progress();
    for (size_t i = 0; i < MIN(warnings.count, MAX_WARNINGS); i++)
        message("warning: %s", warnings.items[i]);
    if (warnings.count > MAX_WARNINGS)
        message("and %zu more warnings", warnings.count - MAX_WARNINGS);
    TRY(err);

    // Text on a terminal says so itself.
    AUTO(freep) char *why_empty = report_why_empty(report);
    if (why_empty && !profile && (format != formats || !isatty(STDOUT_FILENO)))
        message("warning: nothing to show: %s", why_empty);
    TRY(format->write(report, outfile_stream(file)));
    return outfile_commit(file);
}
