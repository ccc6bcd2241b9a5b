// The notes of a core: its threads, its program, and the files that it had mapped.
#pragma once

#include "base/cursor.h"
#include "image/image.h"

// The notes that heapsnap adds to a core, under this owner. Both are text.
#define CORE_OWNER "HEAPSNAP"
#define CORE_NOTE_MAPPINGS 0x48530001 // as maps_print() writes them
#define CORE_NOTE_THREADS 0x48530002  // a line "TID NAME" for each

/** What the notes say of the mappings. All of it points into the notes' bytes. */
struct core_notes {
    VEC(struct mapping) files;
    struct cursor own_mappings; // heapsnap's text; empty in another's core
};

/** Reads as many of @notes as make sense into @image and @ret. A word has @word_bytes. */
void core_notes_read(struct cursor notes, size_t word_bytes, struct image *image,
                     struct core_notes *ret);
