#include "cli/output.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/message.h"
#include "cli/terminal.h"
#include "format/format.h"
#include "profile/amount.h"

// Each is a row of format/format.c too.
static enum output_format output_format_of(const struct format *format)
{
    static const char *const names[] = {[OUTPUT_TEXT] = "text", "json", "csv", "pprof"};
    for (size_t i = OUTPUT_TEXT; format && i < ARRAY_SIZE(names); i++) {
        if (strcmp(format->name, names[i]) == 0)
            return (enum output_format)i;
    }
    return OUTPUT_UNSET;
}

struct error *output_set_format(void *field, const char *value)
{
    enum output_format *format = field;
    *format = output_format_of(format_named(value));
    return *format ? NULL : error_new(ERR_USAGE, "'%s' is not text, json, csv or pprof", value);
}

static struct error *choose_by_extension(struct output_settings *settings)
{
    const char *path = settings->path ?: "";
    const struct format *format = format_of_path(path);
    bool is_profile = text_ends_with(path, ".gz") || text_ends_with(path, ".prof");
    settings->format = format ? output_format_of(format) : is_profile ? OUTPUT_PPROF : OUTPUT_TEXT;
    if (!format || settings->format)
        return NULL;
    return error_new(ERR_USAGE, "for .%s, write -o NAME.pb.gz and give that to `heapsnap report`",
                     format->name);
}

struct error *output_check_binary(const char *path, const char *what)
{
    if (strcmp(path, "-") != 0 || !isatty(STDOUT_FILENO))
        return NULL;
    return error_new(ERR_USAGE, "%s is binary; send it to a pipe, or name a file with -o", what);
}

// Its files are noted as they are opened.
struct error *output_check_spares(const struct process *process)
{
    AUTO(modules_closep) struct modules *modules = NULL;
    error_free(modules_open(process, &modules));
    return outfile_check_inputs();
}

void output_tell_name(const struct outfile *file, const char *stem, const char *suffix)
{
    if (outfile_is_renamed(file))
        message("'%s%s' was there already, and is kept; the new one is '%s'", stem, suffix,
                outfile_path(file));
}

struct error *output_open(struct output_settings *settings, bool shows_contents,
                          struct outfile **ret)
{
    const char *path = settings->path ? settings->path : "-";
    if (settings->format == OUTPUT_UNSET)
        TRY(choose_by_extension(settings));
    if (settings->format == OUTPUT_PPROF)
        TRY(output_check_binary(path, "a profile"));
    TRY(outfile_open(path, shows_contents ? 0600 : 0666, ret));
    if (outfile_is_stdout(*ret))
        terminal_assume_stdout();
    return NULL;
}

void output_json_warnings(struct json *json, const struct image *image, const struct image *base)
{
    json_begin(json, "warnings", '[');
    VEC_FOREACH (warning, &image->warnings)
        json_string(json, NULL, *warning);
    for (size_t i = 0; base && i < base->warnings.count; i++)
        json_string(json, NULL, base->warnings.items[i]);
    json_end(json, ']');
}

struct units_text output_amount(int64_t value, const char *unit, bool is_growth)
{
    return (is_growth ? amount_change : amount_text)((double)value, unit);
}

static bool needs_quotes(const char *text)
{
    return *text == ' ' || text_ends_with(text, " ");
}

size_t output_print_text(FILE *out, const char *text, size_t max_bytes)
{
    AUTO(freep) char *clean = text_sanitize(text);
    int length = text_fit(clean, max_bytes);
    const char *quote = needs_quotes(clean) ? "\"" : "";
    const char *dots = clean[length] ? "..." : "";
    fprintf(out, "%s%.*s%s%s", quote, length, clean, dots, quote);
    return (size_t)length + strlen(dots) + 2 * strlen(quote);
}

size_t output_print_cell(FILE *out, const char *text, size_t max_bytes, size_t column)
{
    if (max_bytes != SIZE_MAX) {
        AUTO(freep) char *clean = text_sanitize(text);
        size_t room = terminal_room(out, column) - (needs_quotes(clean) ? 2 : 0);
        if (strlen(clean) > room)
            max_bytes = MIN(max_bytes, room - strlen("..."));
    }
    return column + output_print_text(out, text, max_bytes);
}
