#include "format/read/reader.h"

#include "base/units.h"

#define SNIFFED_BYTES 256

struct error *reader_cut_short(const char *where)
{
    return error_new(ERR_FORMAT, "it is cut short %s", where);
}

struct error *reader_too_deep(void)
{
    return error_new(ERR_FORMAT, "it has a stack deeper than the limit of %s frames",
                     units_count(PROFILE_MAX_DEPTH).text);
}

void reader_add_address(struct profile *profile, struct intmap *locations, uint64_t addr)
{
    bool added;
    uint32_t *location = intmap_insert(locations, MAX(addr, 1), &added);
    if (added)
        *location = profile_add_location(profile, PROFILE_NO_MAPPING, addr);
    profile_add_frame(profile, *location);
}

bool reader_is_text(const uint8_t *data, size_t bytes)
{
    for (size_t i = 0; i < MIN(bytes, SNIFFED_BYTES); i++) {
        if (data[i] < ' ' && data[i] != '\t' && data[i] != '\n' && data[i] != '\r')
            return false;
    }
    return true;
}
