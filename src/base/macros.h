// Attributes and small helpers that every module uses.
#pragma once

#include <stddef.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define NEVER_NULL __attribute__((returns_nonnull))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/** Runs @function on the variable's address when it goes out of scope. */
#define AUTO(function) __attribute__((cleanup(function)))

/** Defines NAMEp(), which AUTO() can take, from a destructor that accepts NULL. */
#define DEFINE_CLEANUP(type, function)                      \
    static inline void function##p(__typeof__(type) *value) \
    {                                                       \
        function(*value);                                   \
    }

/** Moves a pointer, or a file descriptor, out of an AUTO() variable. */
#define TAKE(variable) TAKE_LEAVING(variable, NULL)
#define TAKE_FD(variable) TAKE_LEAVING(variable, -1)
#define TAKE_LEAVING(variable, empty)             \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/** -1, 0 or 1, as qsort() wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/** The first @index below @count for which @condition holds, or @count. It must hold from there on.
 */
#define SEARCH_FIRST(index, count, condition)   \
    ({                                          \
        size_t low_ = 0, high_ = (count);       \
        while (low_ < high_) {                  \
            size_t(index) = (low_ + high_) / 2; \
            if (condition)                      \
                high_ = (index);                \
            else                                \
                low_ = (index) + 1;             \
        }                                       \
        low_;                                   \
    })

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
/** Every machine's pages are a multiple of this. An image has its own size; see also page_bytes().
 */
#define MIN_PAGE_BYTES 4096ULL
#define ALIGN_DOWN(value, unit) ((value) / (unit) * (unit))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)
