// A piece of an image in a buffer, with its text marked, and the search for runs of text in it.
#pragma once

#include "analysis/strings/classify.h"
#include "image/image.h"

#define WINDOW_BYTES (256 * KIB)

/** A run that starts in the piece and is no longer than this lies wholly in the buffer. */
#define WINDOW_OVERLAP_BYTES 4096

#define WINDOW_WORDS ((WINDOW_BYTES + WINDOW_OVERLAP_BYTES) / 64 + 3)

struct window {
    uint64_t addr, end; // of the buffer's bytes; the first may wrap around below 0
    uint8_t bytes[WINDOW_WORDS * 64 + 64];
    uint64_t text[WINDOW_WORDS + 1];
    uint64_t fours[WINDOW_WORDS]; // the bytes that are text, as are the next three
};

/** Reads @piece, of WINDOW_BYTES at most, and what lies around it within @bounds. */
void window_load(struct window *window, struct image *image, struct range piece,
                 struct range bounds, enum strings_encoding encoding);

static inline const uint8_t *window_at(const struct window *window, uint64_t addr)
{
    return window->bytes + (addr - window->addr);
}

static inline bool window_is_text(const struct window *window, uint64_t addr)
{
    uint64_t bit = addr - window->addr;
    return window->text[bit / 64] >> bit % 64 & 1;
}

/** The first address from @addr on that is not text, or @limit if that comes first. */
static inline uint64_t window_run_end(const struct window *window, uint64_t addr, uint64_t limit)
{
    uint64_t bit = addr - window->addr, last = limit - window->addr, index = bit / 64;
    uint64_t word = ~window->text[index] & ~0ULL << bit % 64;
    while (!word && ++index * 64 < last)
        word = ~window->text[index];
    uint64_t found = word ? index * 64 + (unsigned)__builtin_ctzll(word) : last;
    return window->addr + MIN(found, last);
}

/** The first address from @addr on at which four bytes of text start, or @limit.
 *  With @takes_short, one byte will do. */
static inline uint64_t window_run_start(const struct window *window, uint64_t addr, uint64_t limit,
                                        bool takes_short)
{
    const uint64_t *starts = takes_short ? window->text : window->fours;
    uint64_t bit = addr - window->addr, last = limit - window->addr, index = bit / 64;
    uint64_t word = starts[index] & ~0ULL << bit % 64;
    while (!word && ++index * 64 < last)
        word = starts[index];
    uint64_t found = word ? index * 64 + (unsigned)__builtin_ctzll(word) : last;
    return window->addr + MIN(found, last);
}
