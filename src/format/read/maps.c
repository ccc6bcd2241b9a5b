// The list of mapped files that ends an old profile. Its lines are those of /proc/PID/maps, or
// brief ones, and may use what an earlier line has defined:
//
//     build=/opt/app
//     00400000-00402000: $build/server (@1000)
#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "format/read/reader.h"
#include "process/maps.h"

#define RIGHTS_BYTES 4
#define MAX_DEFINITIONS 64
#define MAX_VALUE_BYTES 1024

static void write_path(FILE *out, const char *path, const string_list *definitions)
{
    const char *dollar = strchrnul(path, '$');
    for (size_t i = definitions->count; *dollar && i-- > 0;) {
        const char *definition = definitions->items[i];
        size_t length = strcspn(definition, "=");
        if (strncmp(dollar + 1, definition, length) == 0) {
            fprintf(out, "%.*s%s%s\n", (int)(dollar - path), path, definition + length + 1,
                    dollar + 1 + length);
            return;
        }
    }
    fprintf(out, "%s\n", path);
}

static void write_line(FILE *out, char *line, string_list *definitions)
{
    char *at;
    uint64_t start = strtoull(line, &at, 16), offset = 0;
    if (at == line || !*at || !strchr("- ", *at)) {
        if (strcspn(line, "=") < strcspn(line, " /") && strlen(line) <= MAX_VALUE_BYTES &&
            definitions->count < MAX_DEFINITIONS)
            string_list_add(definitions, "%s", line);
        return;
    }
    uint64_t end = strtoull(at + 1, &at, 16);
    at += strspn(at, ": \t");

    const char *rights = "r-xp";
    if (strspn(at, "rwxps-") == RIGHTS_BYTES) {
        rights = at;
        at += RIGHTS_BYTES + strspn(at + RIGHTS_BYTES, " \t");
    }
    fprintf(out, "%" PRIx64 "-%" PRIx64 " %.4s ", start, end, rights);
    if (strspn(at, "0123456789abcdef") == strcspn(at, " ") && strchr(at, ':')) {
        write_path(out, at, definitions);
        return;
    }
    char *after = strstr(at, " (@");
    if (after)
        offset = strtoull(after + strlen(" (@"), NULL, 16);
    at[strcspn(at, " \t")] = '\0';
    fprintf(out, "%" PRIx64 " 00:00 0 ", offset);
    write_path(out, at, definitions);
}

// An editor may have left blanks around the lines.
static char *as_kernel_writes(const char *text, size_t bytes)
{
    AUTO(freep) char *lines = xstrndup(text, bytes);
    AUTO(string_list_free) string_list definitions = {0};
    char *copy = NULL;
    FILE *out = open_memstream(&copy, &bytes);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]);)
            line[--length] = '\0';
        write_line(out, line, &definitions);
    }
    fclose(out);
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
    TRY(maps_parse(as_kernel_writes(text, bytes), &maps));
    if (!maps.list.count)
        return reader_cut_short(where);

    AUTO(freep) uint32_t *numbers = xcalloc(maps.list.count, sizeof(*numbers)); // from 1
    bool has_stack = false;
    VEC_FOREACH (mapping, &maps.list) {
        if (!profile->mappings.count && is_program(mapping))
            numbers[mapping - maps.list.items] = add_mapping(profile, mapping) + 1;
        has_stack |= strcmp(mapping->path, "[stack]") == 0;
    }

    // The kernel's own mappings come last.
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
