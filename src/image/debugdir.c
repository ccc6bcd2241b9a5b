#include "image/debugdir.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>

#include "base/file.h"
#include "base/opened.h"
#include "image/binary.h"

struct entry {
    char *build_id, *path;
    bool has_lines;
};

static VEC(struct entry) entries;

static void add_file(const char *path)
{
    AUTO(binary_closep) struct binary *binary = binary_open(file_open_regular(path), path);
    bool has_lines = binary_has_section(binary, ".debug_info");
    if (!*binary->build_id || (!has_lines && !binary_has_section(binary, ".symtab")))
        return;
    opened_note(binary->fd, path, false);
    VEC_PUSH(&entries, {xstrdup(binary->build_id), xstrdup(path), has_lines});
}

struct error *debugdir_add(const char *path, int depth)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, NULL);
    int errnum = walk ? 0 : errno;
    for (FTSENT *found; walk && (found = fts_read(walk));) {
        if (!found->fts_level && (found->fts_info == FTS_NS || found->fts_info == FTS_DNR))
            errnum = found->fts_errno;
        else if (found->fts_info == FTS_F || found->fts_info == FTS_SL)
            add_file(found->fts_path);
        else if (found->fts_info == FTS_D && found->fts_level > depth)
            fts_set(walk, found, FTS_SKIP);
    }
    if (walk)
        fts_close(walk);
    return errnum ? error_new(ERR_USAGE, "cannot read '%s': %s", path, strerror(errnum)) : NULL;
}

int debugdir_open(const char *build_id)
{
    const struct entry *best = NULL;
    VEC_FOREACH (entry, &entries) {
        if (strcmp(entry->build_id, build_id) == 0 && (!best || entry->has_lines > best->has_lines))
            best = entry;
    }
    return best ? file_open_regular(best->path) : -1;
}

bool debugdir_is_empty(void)
{
    return !entries.count;
}
