#include "format/format.h"

#include "base/file.h"
#include "base/text.h"
#include "config.h"
#include "format/pprof.h"

#ifdef HAVE_CAIRO
#define WITH_CAIRO(writer) writer
#else
#define WITH_CAIRO(writer) NULL
#endif

#ifdef HAVE_XLSXWRITER
#define WITH_XLSXWRITER(writer) writer
#else
#define WITH_XLSXWRITER(writer) NULL
#endif

#define TABLES (1U << VIEW_FLAT | 1U << VIEW_CUM | 1U << VIEW_STACKS | 1U << VIEW_GROWTH)
#define PICTURES (1U << VIEW_FLAME | 1U << VIEW_GROWTH | 1U << VIEW_GRAPH)

static struct error *write_pprof(const struct report *report, FILE *out)
{
    return pprof_print(report->profile, out);
}

const struct format formats[] = {
    {"text", {".txt"}, format_write_text, .views = TABLES},
    {"html", {".html", ".htm"}, format_write_html, .has_trend = true},
    {"svg", {".svg"}, WITH_CAIRO(format_write_svg), "cairo", PICTURES, .has_trend = true},
    {"pdf",
     {".pdf"},
     WITH_CAIRO(format_write_pdf),
     "cairo",
     PICTURES,
     .is_binary = true,
     .has_trend = true},
    {"png",
     {".png"},
     WITH_CAIRO(format_write_png),
     "cairo",
     PICTURES,
     .is_binary = true,
     .has_trend = true},
    {"xlsx",
     {".xlsx"},
     WITH_XLSXWRITER(format_write_xlsx),
     "libxlsxwriter",
     .is_binary = true,
     .has_trend = true},
    {"csv", {".csv"}, format_write_csv, .views = TABLES, .has_trend = true},
    {"json", {".json"}, format_write_json, .views = TABLES},
    {"dot", {".dot", ".gv"}, format_write_dot, .views = 1U << VIEW_GRAPH},
    {"folded", {".folded", ".collapsed"}, .write = format_write_folded},
    {"callgrind", {".callgrind"}, .write = format_write_callgrind},
    {"pprof", {".pb.gz", ".pprof", ".pb"}, write_pprof, .is_binary = true, .keeps_detail = true},
    {0},
};

const char *const format_view_names[] = {"auto",   "flat",  "cum",   "stacks",
                                         "growth", "flame", "graph", NULL};

const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++) {
        if (strcasecmp(name, format->name) == 0)
            return format;
    }
    return NULL;
}

static const struct format *find_extension(const char *path, size_t *ret_stem_bytes)
{
    size_t length = *ret_stem_bytes = strlen(path);
    for (const struct format *format = formats; format->name; format++) {
        for (const char *const *extension = format->extensions; *extension; extension++) {
            size_t bytes = strlen(*extension);
            if (length >= bytes && strcasecmp(path + length - bytes, *extension) == 0) {
                *ret_stem_bytes = length - bytes;
                return format;
            }
        }
    }
    return NULL;
}

const struct format *format_of_path(const char *path)
{
    size_t stem_bytes;
    const struct format *format = find_extension(path, &stem_bytes);
    // The name that KCachegrind looks for.
    if (!format && text_starts_with(file_base_name(path), "callgrind.out"))
        return format_named("callgrind");
    return format;
}

size_t format_stem_bytes(const char *path)
{
    size_t stem_bytes;
    find_extension(path, &stem_bytes);
    return stem_bytes;
}

struct error *format_prepare(const struct format *format, struct report_request *request)
{
    if (!format->write)
        return error_new(
            ERR_UNSUPPORTED,
            "this heapsnap was built without %s, so it cannot write %s; choose html or "
            "csv, or install the library and build it again",
            format->library, format->name);
    if (request->view != VIEW_DEFAULT && !(format->views & 1U << request->view))
        return error_new(ERR_USAGE, "the format %s has no --view %s", format->name,
                         format_view_names[request->view]);
    request->keeps_detail = format->keeps_detail;
    request->needs_charted = format->has_trend;
    request->needs_all_metrics = format->write == format_write_html;
    return NULL;
}
