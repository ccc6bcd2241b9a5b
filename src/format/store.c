#include "format/store.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "format/pprof.h"

#define SUFFIX ".pb.gz"
#define MAX_DIGITS 18
#define MAX_ATTEMPTS 100

void store_init(struct store *store, const char *prefix)
{
    *store = (struct store){.prefix = xasprintf("%s.", prefix)};
}

void store_free(struct store *store)
{
    free(store->prefix);
    free(store->last_path);
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void store_list(const struct store *store, string_list *paths)
{
    AUTO(freep) char *copy = xasprintf("%s0", store->prefix);
    const char *start = file_base_name(store->prefix);
    DIR *folder = opendir(dirname(copy));
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!text_starts_with(entry->d_name, start))
            continue;
        const char *digits = entry->d_name + strlen(start);
        size_t length = strspn(digits, "0123456789");
        if (length <= MAX_DIGITS && strcmp(digits + length, SUFFIX) == 0)
            string_list_add(paths, "%s%s", store->prefix, digits);
    }
    if (folder)
        closedir(folder);
    VEC_SORT(paths, compare_paths);
}

static void find_highest(struct store *store)
{
    AUTO(string_list_free) string_list paths = {0};
    store_list(store, &paths);
    VEC_FOREACH (path, &paths)
        store->number = MAX(store->number, strtoull(*path + strlen(store->prefix), NULL, 10));
}

static char *next_path(const struct store *store)
{
    return xasprintf("%s%06" PRIu64 SUFFIX, store->prefix, store->number + 1);
}

static struct error *make_folders(const char *folder)
{
    AUTO(freep) char *path = xasprintf("%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return error_os(errno, "cannot make the folder '%s'", path);
        *slash = '/';
    }
    return NULL;
}

struct error *store_open(struct store *store, const char *folder, const char *name)
{
    AUTO(freep)
    char *prefix = xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
    store_init(store, prefix);
    TRY(make_folders(folder));
    find_highest(store);

    AUTO(freep) char *path = next_path(store);
    AUTO(outfile_closep) struct outfile *trial = NULL;
    return outfile_open_new(path, STORE_FILE_MODE, &trial);
}

static struct error *write_new(const char *path, const byte_list *bytes)
{
    AUTO(outfile_closep) struct outfile *file = NULL;
    TRY(outfile_open_new(path, STORE_FILE_MODE, &file));
    TRY(outfile_write(file, bytes->items, bytes->count));
    return outfile_commit(file);
}

struct error *store_add(struct store *store, const struct profile *profile)
{
    struct profile dated = *profile;
    dated.time_ns += TAKE_LEAVING(dated.duration_ns, 0);
    AUTO(vec_freep) byte_list bytes = {0};
    TRY(pprof_encode(&dated, &bytes));
    return store_add_encoded(store, &bytes);
}

struct error *store_add_encoded(struct store *store, const byte_list *bytes)
{
    for (int attempt = 0;; attempt++) {
        if (attempt || !store->number)
            find_highest(store);
        AUTO(freep) char *path = next_path(store);
        struct error *err = write_new(path, bytes);
        if (!err) {
            store->number++;
            free(store->last_path);
            store->last_path = TAKE(path);
        }
        if (!err || err->errnum != EEXIST || attempt == MAX_ATTEMPTS)
            return err;
        error_free(err);
    }
}
