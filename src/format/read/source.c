#include "format/read/source.h"

#include "base/file.h"
#include "format/read/load.h"
#include "profile/peak.h"

struct error *source_open(struct source *source, const struct report_request *request,
                          string_list *warnings)
{
    source->request = request;
    source->warnings = warnings;
    TRY(error_wrap(filter_compile(request->focus, &source->focus), "--focus"));
    TRY(error_wrap(filter_compile(request->ignore, &source->ignore), "--ignore"));
    return namer_open(request->sysroot, request->exe, warnings, &source->namer);
}

void source_close(struct source *source)
{
    namer_close(source->namer);
    filter_free(source->focus);
    filter_free(source->ignore);
    merger_free(&source->merger);
    free(source->program);
    free(source->mixture);
}

static void note_program(struct source *source, const char *path, const struct profile *profile)
{
    const char *program = file_base_name(
        profile_text(profile, profile->mappings.count ? profile->mappings.items[0].path : 0));
    if (!*program || source->mixture)
        return;
    source->program = source->program ?: xstrdup(program);
    if (strcmp(program, source->program) == 0)
        return;
    source->mixture = xasprintf("'%s' is of %s and others are of %s, so sums and differences mix "
                                "programs, and are not growth",
                                path, program, source->program);
    string_list_add(source->warnings, "%s", source->mixture);
}

struct error *source_read(struct source *source, const char *path, struct profile **ret,
                          bool *ret_undated)
{
    const struct report_request *request = source->request;
    *ret = NULL;
    if (ret_undated)
        *ret_undated = false;
    if (request->read_other)
        TRY(request->read_other(request, path, source->warnings, ret));
    if (!*ret)
        TRY(load_file(path, source->namer, ret, ret_undated));
    note_program(source, path, *ret);
    if (request->metric && strcmp(request->metric, PEAK_METRIC) == 0)
        peak_add_metric(*ret);
    filter_samples(*ret, source->focus, source->ignore);
    VEC_FOREACH (pair, &request->wheres)
        filter_by_label(*ret, *pair);
    return NULL;
}

struct error *source_find_metric(const struct profile *profile, const char *name, size_t *ret)
{
    int found =
        profile_find_type(profile, name ? name : profile_text(profile, profile->default_type));
    if (found >= 0 || !name) {
        *ret = found >= 0 ? (size_t)found : profile->types.count - 1;
        return NULL;
    }

    AUTO(freep) char *names = NULL;
    VEC_FOREACH (type, &profile->types) {
        AUTO(freep) char *before = names;
        names = xasprintf("%s%s%s", before ? before : "", before ? ", " : "",
                          profile_text(profile, type->name));
    }
    return error_new(ERR_FORMAT, "it has no metric '%s', only %s", name, names);
}
