#include "record/allocator/entrypoints.h"

#include <string.h>

#include "base/macros.h"
#include "base/text.h"

// clang-format off
#define SIZE_IN(kind, size_arg, args) {kind, size_arg, CALL_NO_ARG, args}
#define FREES(args) {CALL_FREE, 0, CALL_NO_ARG, args}
#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"

const struct entrypoint entrypoints[] = {
    {"malloc",                    SIZE_IN(CALL_MALLOC, 0, 1),    ROLE_CORE},
    {"free",                      FREES(1),                      ROLE_CORE},
    {"calloc",                    {CALL_ALLOC, 1, 0, 2},         ROLE_CORE},
    {"realloc",                   SIZE_IN(CALL_REALLOC, 1, 2),   ROLE_CORE},
    {"posix_memalign",            SIZE_IN(CALL_ALLOC_OUT, 2, 3), ROLE_CORE},
    {"aligned_alloc",             SIZE_IN(CALL_ALLOC, 1, 2),     ROLE_CORE},
    {"memalign",                  SIZE_IN(CALL_ALLOC, 1, 2),     ROLE_CORE},
    {"valloc",                    SIZE_IN(CALL_ALLOC, 0, 1),     ROLE_CORE},
    {"pvalloc",                   SIZE_IN(CALL_ALLOC, 0, 1),     ROLE_OPTIONAL},
    {"reallocarray",              {CALL_REALLOC, 2, 1, 3},       ROLE_OPTIONAL},
    {"free_sized",                FREES(2),                      ROLE_OPTIONAL},
    {"free_aligned_sized",        FREES(3),                      ROLE_OPTIONAL},

    {"mallocx",                   SIZE_IN(CALL_ALLOC, 0, 2),     ROLE_CORE},
    {"rallocx",                   SIZE_IN(CALL_REALLOC, 1, 3),   ROLE_CORE},
    {"xallocx",                   SIZE_IN(CALL_RESIZE, 1, 4),    ROLE_CORE},
    {"dallocx",                   FREES(2),                      ROLE_CORE},
    {"sdallocx",                  FREES(3),                      ROLE_CORE},

    // mimalloc's own, which Rust's crate for it calls
    {"mi_malloc_aligned",         SIZE_IN(CALL_ALLOC, 0, 2),     ROLE_IF_USED},
    {"mi_zalloc_aligned",         SIZE_IN(CALL_ALLOC, 0, 2),     ROLE_IF_USED},
    {"mi_realloc_aligned",        SIZE_IN(CALL_REALLOC, 1, 3),   ROLE_IF_USED},
    {"mi_zalloc",                 SIZE_IN(CALL_ALLOC, 0, 1),     ROLE_IF_USED},
    {"mi_malloc_small",           SIZE_IN(CALL_ALLOC, 0, 1),     ROLE_IF_USED},
    {"mi_mallocn",                {CALL_ALLOC, 1, 0, 2},         ROLE_IF_USED},

    // operator new and new[]
    {"_Znwm",                     SIZE_IN(CALL_NEW, 0, 1),       ROLE_OPTIONAL},
    {"_Znam",                     SIZE_IN(CALL_NEW, 0, 1),       ROLE_OPTIONAL},
    {"_Znwm" NOTHROW,             SIZE_IN(CALL_NEW, 0, 2),       ROLE_OPTIONAL},
    {"_Znam" NOTHROW,             SIZE_IN(CALL_NEW, 0, 2),       ROLE_OPTIONAL},
    {"_Znwm" ALIGNED,             SIZE_IN(CALL_NEW, 0, 2),       ROLE_WRAPPER},
    {"_Znam" ALIGNED,             SIZE_IN(CALL_NEW, 0, 2),       ROLE_WRAPPER},
    {"_Znwm" ALIGNED NOTHROW,     SIZE_IN(CALL_NEW, 0, 3),       ROLE_WRAPPER},
    {"_Znam" ALIGNED NOTHROW,     SIZE_IN(CALL_NEW, 0, 3),       ROLE_WRAPPER},

    // operator delete and delete[]
    {"_ZdlPv",                    FREES(1),                      ROLE_OPTIONAL},
    {"_ZdaPv",                    FREES(1),                      ROLE_OPTIONAL},
    {"_ZdlPvm",                   FREES(2),                      ROLE_OPTIONAL},
    {"_ZdaPvm",                   FREES(2),                      ROLE_OPTIONAL},
    {"_ZdlPv" NOTHROW,            FREES(2),                      ROLE_OPTIONAL},
    {"_ZdaPv" NOTHROW,            FREES(2),                      ROLE_OPTIONAL},
    {"_ZdlPv" ALIGNED,            FREES(2),                      ROLE_OPTIONAL},
    {"_ZdaPv" ALIGNED,            FREES(2),                      ROLE_OPTIONAL},
    {"_ZdlPvm" ALIGNED,           FREES(3),                      ROLE_OPTIONAL},
    {"_ZdaPvm" ALIGNED,           FREES(3),                      ROLE_OPTIONAL},
    {"_ZdlPv" ALIGNED NOTHROW,    FREES(3),                      ROLE_OPTIONAL},
    {"_ZdaPv" ALIGNED NOTHROW,    FREES(3),                      ROLE_OPTIONAL},
};
// clang-format on

const size_t entrypoint_count = ARRAY_SIZE(entrypoints);

bool entrypoint_is_known(const char *symbol)
{
    for (size_t i = 0; i < entrypoint_count; i++) {
        if (symbol[0] == entrypoints[i].symbol[0] && strcmp(symbol, entrypoints[i].symbol) == 0)
            return true;
    }
    return false;
}

const char *entrypoint_strip_prefix(const char *symbol)
{
    static const char *const prefixes[] = {"je_", "_rjem_", "mi_", "tc_"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (text_starts_with(symbol, prefixes[i]) && !entrypoint_is_known(symbol))
            return symbol + strlen(prefixes[i]);
    }
    return symbol;
}

bool entrypoint_is_prefixed(const char *symbol)
{
    const char *bare = entrypoint_strip_prefix(symbol);
    return (bare != symbol || text_starts_with(symbol, "mi_")) && entrypoint_is_known(bare);
}
