#include "format/reader.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "process/maps.h"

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

// Without the blanks that an editor may have left around the lines.
static char *tidy_copy(const char *text, size_t bytes)
{
    AUTO(freep) char *lines = xstrndup(text, bytes);
    char *copy = xzalloc(bytes + 2), *out = copy;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        size_t length = strlen(line);
        while (length && strchr(" \t", line[length - 1]))
            length--;
        if (!text_starts_with(line, "build=")) {
            out = mempcpy(out, line, length);
            *out++ = '\n';
        }
    }
    return copy;
}

static uint32_t add_mapping(struct profile *profile, const struct mapping *mapping)
{
    AUTO(freep) char *path = text_copy_without(mapping->path, MAPS_DELETED);
    VEC_PUSH(&profile->mappings, {.start = mapping->start,
                                  .end = mapping->end,
                                  .file_offset = mapping->file_offset,
                                  .path = profile_intern(profile, path)});
    return (uint32_t)profile->mappings.count - 1;
}

static bool is_program(const struct mapping *mapping)
{
    return mapping->executable && *mapping->path == '/' &&
           !strstr(file_base_name(mapping->path), ".so");
}

struct error *reader_place_addresses(struct profile *profile, const char *text, size_t bytes)
{
    static const char where[] = "in its list of mapped files";
    AUTO(maps_free) struct maps maps = {0};
    // The kernel's own mappings come last, with their names in brackets.
    if (!bytes || (text[bytes - 1] != '\n' && !memmem(text, bytes, "[stack]", 7)))
        return reader_cut_short(where);
    TRY(maps_parse(tidy_copy(text, bytes), &maps));
    if (!maps.list.count)
        return reader_cut_short(where);

    AUTO(freep) uint32_t *numbers = xcalloc(maps.list.count, sizeof(*numbers)); // from 1
    bool has_stack = false;
    VEC_FOREACH (mapping, &maps.list) {
        if (!profile->mappings.count && is_program(mapping))
            numbers[mapping - maps.list.items] = add_mapping(profile, mapping) + 1;
        has_stack |= strcmp(mapping->path, "[stack]") == 0;
    }

    VEC_FOREACH (location, &profile->locations) {
        const struct mapping *mapping = maps_find(&maps, location->addr);
        if (!has_stack && location->addr >= maps.list.items[maps.list.count - 1].end)
            return reader_cut_short(where);
        if (!mapping || !*mapping->path)
            continue;
        uint32_t *number = &numbers[mapping - maps.list.items];
        if (!*number)
            *number = add_mapping(profile, mapping) + 1;
        location->mapping = *number - 1;
    }
    return NULL;
}
