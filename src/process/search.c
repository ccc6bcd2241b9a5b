#include "process/search.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/page.h"
#include "base/units.h"
#include "process/pagemap.h"

#define CHUNK_BYTES (128 * KIB)
#define NS_PER_BYTE 2 // four times what it takes, to leave time for the rest of the pause

// Pages that were never touched hold nothing. Nor do guard regions, which cannot be read.
static struct error *find_data(const struct pause *pause, struct range where, range_list *data)
{
    AUTO(closep) int pagemap_fd = -1;
    TRY(pagemap_open(pause->process, &pagemap_fd));
    VEC_FOREACH (mapping, &pause->maps.list) {
        struct range part = {MAX(mapping->start, ALIGN_DOWN(where.start, page_bytes())),
                             MIN(mapping->end, where.end)};
        if (mapping->writable && part.start < part.end)
            pagemap_find_touched(
                pagemap_fd, (struct range){part.start, ALIGN_UP(part.end, page_bytes())}, data);
    }
    return NULL;
}

static bool points_into(const uint64_t *words, size_t count, const range_list *code)
{
    uint64_t low = code->items[0].start, span = code->items[code->count - 1].end - low;
    for (size_t i = 0; i < count; i++) {
        if (words[i] - low < span && code->items[RANGE_SEARCH(code, words[i])].start <= words[i])
            return true;
    }
    return false;
}

struct error *search_for_code(const struct pause *pause, struct range where, const range_list *code,
                              bool *ret_found)
{
    AUTO(vec_freep) range_list data = {0};
    TRY(find_data(pause, where, &data));
    uint64_t bytes = range_list_overlap(&data, where);
    if (clock_now_ns() + bytes * NS_PER_BYTE > pause->deadline_ns)
        return error_new(ERR_UNSAFE, "its %s cannot be searched within --max-pause",
                         units_size((double)bytes).text);

    AUTO(freep) uint64_t *words = xreallocarray(NULL, CHUNK_BYTES, 1);
    *ret_found = false;
    VEC_FOREACH (part, &data) {
        for (uint64_t addr = part->start; addr < part->end && !*ret_found; addr += CHUNK_BYTES) {
            size_t chunk = MIN(part->end - addr, CHUNK_BYTES);
            if (error_failed(process_read(pause->process, addr, words, chunk)))
                return error_new(ERR_UNSAFE, "its memory at 0x%" PRIx64 " cannot be searched",
                                 addr);
            TRY(pause_check_time(pause));
            *ret_found = points_into(words, chunk / sizeof(*words), code);
        }
    }
    return NULL;
}
