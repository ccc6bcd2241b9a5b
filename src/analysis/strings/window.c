#include "analysis/strings/window.h"

#include <string.h>

void window_load(struct window *window, struct image *image, struct range piece,
                 struct range bounds, enum strings_encoding encoding)
{
    // A word before the piece tells whether a run, or a character, is already under way.
    window->addr = ALIGN_DOWN(piece.start, 64) - 64;
    uint64_t start = piece.start - MIN(piece.start - bounds.start, 64);
    window->end =
        piece.end + MIN(bounds.end - piece.end, WINDOW_OVERLAP_BYTES + CLASSIFY_LOOKAHEAD);

    size_t head = start - window->addr, used = window->end - window->addr;
    size_t words = (used + 63) / 64;
    memset(window->bytes, 0, head);
    image_read(image, start, window->bytes + head, used - head);
    memset(window->bytes + used, 0, words * 64 + CLASSIFY_LOOKAHEAD - used);

    window->text[words] = 0;
    classify_text(window->bytes, words, encoding, window->text, window->fours);
    for (size_t i = 0; i < words; i++) {
        uint64_t word = window->text[i], next = window->text[i + 1];
        window->fours[i] =
            word & (word >> 1 | next << 63) & (word >> 2 | next << 62) & (word >> 3 | next << 61);
    }
}
