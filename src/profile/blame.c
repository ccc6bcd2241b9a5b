#include "profile/blame.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

static bool has_any(const char *text, const char *const *words,
                    bool (*matches)(const char *text, const char *word))
{
    while (*words && !matches(text, *words))
        words++;
    return *words != NULL;
}

static bool is_library(const char *name, const char *file, const char *module)
{
    static const char *const modules[] = {"libc.so",     "libc-2.",     "libstdc++",   "libc++",
                                          "libgcc_s",    "ld-linux",    "ld-musl",     "libpthread",
                                          "libjemalloc", "libtcmalloc", "libmimalloc", "libglib-2",
                                          NULL};
    static const char *const folders[] = {"/usr/include/", "/rustc/", "/usr/src/rustc", NULL};
    static const char *const starts[] = {
        "std::",         "__gnu_cxx::", "operator new", "alloc::",    "<alloc::", "core::",
        "<core::",       "hashbrown::", "__rust_",      "__rdl_",     "runtime.", "bytes.",
        "strings.",      "fmt.",        "ztry",         "zmalloc",    "sdsnew",   "_sdsnew",
        "MemoryContext", "AllocSet",    "ngx_palloc",   "alloc_root", "[",        NULL};
    static const char *const ends[] = {"malloc", "calloc",  "realloc",   "zalloc",
                                       "palloc", "palloc0", "Malloc",    "Realloc",
                                       "strdup", "strndup", "ngx_alloc", NULL};
    AUTO(freep) char *bare = xstrndup(name, strcspn(name, "("));
    return has_any(file_base_name(module), modules, text_starts_with) ||
           has_any(file, folders, text_starts_with) || has_any(bare, starts, text_starts_with) ||
           has_any(bare, ends, text_ends_with);
}

size_t blame_find(const struct blame *blame, const struct profile *profile,
                  const stack_frames *frames)
{
    VEC_FOREACH (frame, frames) {
        const char *texts[] = {profile_text(profile, frame->name),
                               profile_text(profile, frame->file),
                               profile_text(profile, frame->module)};
        bool is_passed = !blame->shows_libraries && is_library(texts[0], texts[1], texts[2]);
        for (size_t i = 0; blame->hidden && i < ARRAY_SIZE(texts); i++)
            is_passed |= *texts[i] && regexec(blame->hidden, texts[i], 0, NULL, 0) == 0;
        if (!is_passed)
            return (size_t)(frame - frames->items);
    }
    return 0;
}
