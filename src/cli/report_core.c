#include "cli/report_core.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/stream/infile.h"
#include "cli/input.h"
#include "runtime/go/coreheap.h"

static bool is_core(const char *path)
{
    AUTO(infile_closep) struct infile *file = NULL;
    Elf64_Ehdr header = {0};
    size_t bytes;
    return !error_failed(infile_open(path, true, &file)) &&
           !error_failed(infile_read(file, &header, sizeof(header), &bytes)) &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_CORE;
}

struct error *report_read_core(const struct report_request *request, const char *path,
                               string_list *warnings, struct profile **ret)
{
    // The start of a pipe cannot be read twice.
    struct stat info;
    if (strcmp(path, "-") == 0 || stat(path, &info) != 0 || !S_ISREG(info.st_mode) ||
        !is_core(path))
        return NULL;

    AUTO(input_close) struct input input = INPUT_INIT;
    AUTO(profile_freep) struct profile *profile = NULL;
    TRY(input_open(&(struct input_settings){.core_path = path,
                                            .sysroot = request->sysroot,
                                            .exe = request->exe},
                   LIVE_DUMPABLE, true, &input));
    TRY(error_wrap(coreheap_read(input.image, &profile), "'%s' is a core with no profile to show",
                   path));
    TRY(image_finish(input.image));
    VEC_FOREACH (warning, &input.image->warnings)
        string_list_add(warnings, "%s", *warning);
    profile->time_ns = info.st_mtim.tv_sec * (int64_t)NS_PER_S;
    *ret = TAKE(profile);
    return NULL;
}
