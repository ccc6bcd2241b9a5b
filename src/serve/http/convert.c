#include "serve/http/convert.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "format/format.h"
#include "format/read/build.h"
#include "serve/reshape.h"

static struct error *write_text(const struct profile *profile, int *ret_blob)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(report_freep) struct report *report = NULL;
    TRY(report_of_profile(&(struct report_request){.top = REPORT_TOP_DEFAULT}, profile, &warnings,
                          &report));
    AUTO(freep) char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    struct error *err = format_write_text(report, out);
    fclose(out);
    return err ? err : blob_of_bytes(text, bytes, ret_blob);
}

static struct error *convert(const struct route *route, int first_blob, int blob, int *ret_blob)
{
    AUTO(profile_freep) struct profile *profile = NULL;
    TRY(blob_read_profile(blob, &profile));
    if (first_blob >= 0) {
        AUTO(profile_freep) struct profile *before = NULL, *after = TAKE(profile);
        TRY(blob_read_profile(first_blob, &before));
        if (before->run_ns != after->run_ns)
            return error_new(ERR_GONE, "the recording began anew within those seconds; ask again");
        TRY(reshape_change(before, after, 0, &profile));
        AUTO(freep)
        char *note = xasprintf("Change: over %s; the other notes are of the whole recording",
                               units_time((uint64_t)MAX(profile->duration_ns, 0)).text);
        VEC_PUSH(&profile->comments, profile_intern(profile, note));
    }
    if (route->shows_allocs)
        profile->default_type = profile_intern(profile, "alloc_space");
    return route->is_text ? write_text(profile, ret_blob) : blob_of_profile(profile, ret_blob);
}

static struct error *share(int blob, int *ret_blob)
{
    *ret_blob = dup(blob);
    return *ret_blob < 0 ? error_os(errno, "cannot pass a profile on") : NULL;
}

struct error *convert_for_route(struct converter *converter, const struct route *route, int before,
                                int blob, int *ret_blob)
{
    if (before >= 0)
        return convert(route, before, blob, ret_blob);
    if (!route->shows_allocs && !route->is_text)
        return share(blob, ret_blob);

    struct conversion *last = &converter->last[route->shows_allocs][route->is_text];
    struct stat info;
    if (fstat(blob, &info) != 0)
        return error_os(errno, "cannot read a profile");
    if (last->source != info.st_ino) {
        int converted = -1;
        TRY(convert(route, -1, blob, &converted));
        if (last->source)
            close(last->blob);
        *last = (struct conversion){info.st_ino, converted};
    }
    return share(last->blob, ret_blob);
}
