// The headers are read here and not by libelf, which refuses a file that is cut short.
#include "image/core.h"

#include <unistd.h>

#include "base/file.h"
#include "base/stream/spool.h"
#include "base/text.h"
#include "base/units.h"
#include "image/core_notes.h"

#define MAX_SEGMENTS (1 << 22)
#define MAX_NOTE_BYTES GIB

// So that no step of a walk wraps around, and no sum of sizes overflows. The vsyscall page is
// lower.
#define MAX_END_ADDR (0 - 8 * MIB)
#define MAX_MAPPED_BYTES (1ULL << 60)

struct segment {
    uint64_t start, end;
    uint64_t offset, stored_bytes;
    uint64_t flags;
    bool is_cut;
};

typedef VEC(struct segment) segment_list;

struct parser {
    struct image *image;
    const char *path;
    int fd;
    uint64_t file_bytes, wanted_bytes;
    size_t word_bytes;
    bool big_endian;
    segment_list loads, notes;
    VEC(uint8_t *) buffers;
    struct core_notes found;
};

// What the file has of these bytes.
static struct cursor read_part(struct parser *parser, uint64_t offset, uint64_t bytes)
{
    parser->wanted_bytes = MAX(parser->wanted_bytes, offset + bytes);
    bytes = MIN(bytes, parser->file_bytes - MIN(offset, parser->file_bytes));
    uint8_t *buffer = VEC_PUSH(&parser->buffers, xzalloc(bytes + 1));
    return (struct cursor){buffer, file_read_at(parser->fd, offset, buffer, bytes) ? bytes : 0,
                           parser->big_endian, false};
}

static struct error *check_is_core(const char *path, const uint8_t *start, size_t bytes)
{
    struct cursor header = {start, bytes, bytes > EI_DATA && start[EI_DATA] == ELFDATA2MSB, false};
    const uint8_t *identity = cursor_take(&header, EI_NIDENT);
    bool is_elf = identity && memcmp(identity, ELFMAG, SELFMAG) == 0;
    if (is_elf && cursor_number(&header, 2) == ET_CORE)
        return NULL;
    return error_new(ERR_FORMAT, "'%s' is %s, not a core; `heapsnap strings --raw` reads any file",
                     path,
                     is_elf  ? "a program or a library"
                     : bytes ? "some other file"
                             : "empty");
}

static void read_segment(struct parser *parser, struct cursor entry)
{
    size_t word = parser->word_bytes;
    uint64_t type = cursor_number(&entry, 4);
    struct segment segment = {.flags = word == 8 ? cursor_number(&entry, 4) : 0};
    segment.offset = cursor_number(&entry, word);
    segment.start = cursor_number(&entry, word);
    cursor_take(&entry, word);
    segment.stored_bytes = cursor_number(&entry, word);
    uint64_t bytes = cursor_number(&entry, word);
    segment.end = segment.start + bytes;
    if (word == 4)
        segment.flags = cursor_number(&entry, 4);

    if (!entry.failed && type == PT_NOTE)
        VEC_PUSH(&parser->notes, segment);
    if (entry.failed || type != PT_LOAD || segment.end <= segment.start)
        return;
    uint64_t wanted = MIN(segment.stored_bytes, bytes);
    segment.stored_bytes =
        MIN(wanted, parser->file_bytes - MIN(segment.offset, parser->file_bytes));
    segment.is_cut = segment.stored_bytes < wanted;
    if (segment.is_cut)
        parser->wanted_bytes =
            MAX(parser->wanted_bytes, MAX(segment.offset + wanted, segment.offset));
    VEC_PUSH(&parser->loads, segment);
}

// The count is in a section header at the very end, the first thing that a cut takes. The notes,
// which the first segment describes, then show where the table ends.
static uint64_t read_large_count(struct parser *parser, uint64_t table_offset, size_t entry_bytes,
                                 uint64_t sections_offset)
{
    size_t word = parser->word_bytes;
    struct cursor count = read_part(parser, sections_offset + 12 + 4 * word, 4);
    if (count.left == 4)
        return cursor_number(&count, 4);
    struct cursor notes_offset = read_part(parser, table_offset + word, word);
    uint64_t table_end = cursor_number(&notes_offset, word);
    return (table_end - MIN(table_end, table_offset)) / entry_bytes;
}

static struct error *read_headers(struct parser *parser)
{
    struct cursor header = read_part(parser, 0, sizeof(Elf64_Ehdr));
    TRY(check_is_core(parser->path, header.at, header.left));
    const uint8_t *identity = cursor_take(&header, EI_NIDENT + 2);
    size_t word = parser->word_bytes = identity[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    header.big_endian = parser->big_endian = identity[EI_DATA] == ELFDATA2MSB;

    uint64_t machine = cursor_number(&header, 2);
    cursor_take(&header, 4 + word);
    uint64_t table_offset = cursor_number(&header, word),
             sections_offset = cursor_number(&header, word);
    cursor_take(&header, 4 + 2);
    uint64_t entry_bytes = cursor_number(&header, 2), count = cursor_number(&header, 2);
    if (header.failed || entry_bytes != (word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
        return error_new(ERR_FORMAT, "the header of core '%s' is %s", parser->path,
                         header.failed ? "cut short" : "damaged");
    if (word == 4)
        parser->image->foreign = "of a 32-bit program";
    else if (!arch_of_machine(machine) || parser->big_endian)
        parser->image->foreign = "from another architecture";
    else
        parser->image->arch = arch_of_machine(machine);

    if (count == PN_XNUM)
        count = read_large_count(parser, table_offset, entry_bytes, sections_offset);
    if (count > MAX_SEGMENTS)
        return error_new(ERR_FORMAT, "core '%s' claims more than %d segments", parser->path,
                         MAX_SEGMENTS);
    for (struct cursor table = read_part(parser, table_offset, count * entry_bytes); table.left;)
        read_segment(parser, cursor_split(&table, entry_bytes));
    return NULL;
}

static struct error *read_notes(struct parser *parser)
{
    uint64_t total = 0;
    VEC_FOREACH (segment, &parser->notes) {
        total += MIN(segment->stored_bytes, parser->file_bytes);
        if (total > MAX_NOTE_BYTES)
            return error_new(ERR_FORMAT, "core '%s' claims more than 1 GiB of notes", parser->path);
        core_notes_read(read_part(parser, segment->offset, segment->stored_bytes),
                        parser->word_bytes, parser->image, &parser->found);
    }
    return NULL;
}

static int compare_segments(const void *a, const void *b)
{
    return COMPARE(((const struct segment *)a)->start, ((const struct segment *)b)->start);
}

static int compare_mappings(const void *a, const void *b)
{
    return COMPARE(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

static struct error *out_of_range(const struct parser *parser)
{
    return error_new(ERR_FORMAT, "core '%s' is damaged: it has addresses that no process can have",
                     parser->path);
}

static struct error *add_extents(struct parser *parser)
{
    uint64_t covered = 0, stored_bytes = 0;
    VEC_SORT(&parser->loads, compare_segments);
    VEC_FOREACH (segment, &parser->loads) {
        stored_bytes += segment->stored_bytes;
        if (segment->start < covered || stored_bytes > parser->file_bytes)
            return error_new(ERR_FORMAT, "core '%s' is damaged: its segments overlap",
                             parser->path);
        if (segment->end > MAX_END_ADDR)
            return out_of_range(parser);
        covered = segment->end;
        image_add_file_extents(
            parser->image, (struct range){segment->start, segment->start + segment->stored_bytes},
            parser->fd, segment->offset);
    }
    return NULL;
}

static struct mapping mapping_of(const struct parser *parser, const struct segment *segment)
{
    struct mapping mapping = {.path = ""};
    size_t index = RANGE_SEARCH(&parser->found.files, segment->start);
    if (index < parser->found.files.count &&
        parser->found.files.items[index].start <= segment->start) {
        mapping = parser->found.files.items[index];
        mapping.file_offset += segment->start - mapping.start;
        mapping.shared =
            text_starts_with(mapping.path, "/dev/zero") || text_starts_with(mapping.path, "/SYSV");
    } else if (image_auxv(parser->image, AT_EXECFN) - segment->start <
               segment->end - segment->start) {
        mapping.path = "[stack]";
    } else if (image_auxv(parser->image, AT_SYSINFO_EHDR) == segment->start) {
        mapping.path = "[vdso]";
    }
    mapping.start = segment->start;
    mapping.end = segment->end;
    mapping.readable = segment->flags & PF_R;
    mapping.writable = segment->flags & PF_W;
    mapping.executable = segment->flags & PF_X;
    return mapping;
}

// gdb gives no segment to a mapping that it leaves out, but still lists its file.
static char *describe_mappings(struct parser *parser)
{
    AUTO(vec_freep) VEC(struct mapping) all = {0};
    VEC_SORT(&parser->found.files, compare_mappings);
    VEC_FOREACH (segment, &parser->loads)
        VEC_PUSH(&all, mapping_of(parser, segment));
    VEC_FOREACH (file, &parser->found.files) {
        size_t index = RANGE_SEARCH(&parser->loads, file->start);
        if (index == parser->loads.count || parser->loads.items[index].start >= file->end)
            VEC_PUSH(&all, *file);
    }
    VEC_SORT(&all, compare_mappings);

    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    VEC_FOREACH (mapping, &all)
        maps_print(out, mapping);
    fclose(out);
    return text;
}

static struct error *bound_mappings(const struct parser *parser)
{
    uint64_t total = 0;
    VEC_FOREACH (mapping, &parser->image->maps.list) {
        uint64_t bytes = mapping->end - mapping->start;
        total += bytes;
        if (mapping->end > MAX_END_ADDR || total > MAX_MAPPED_BYTES)
            return out_of_range(parser);
        mapping->known_bytes = MIN(mapping->known_bytes, bytes);
        mapping->rss_bytes = MIN(mapping->rss_bytes, bytes);
        mapping->anonymous_bytes = MIN(mapping->anonymous_bytes, bytes);
        mapping->swap_bytes = MIN(mapping->swap_bytes, bytes);
    }
    return NULL;
}

// Our own cores have segments for all of each mapping that they know.
static void find_lacking(struct parser *parser)
{
    AUTO(vec_freep) range_list present = {0};
    VEC_FOREACH (segment, &parser->loads)
        range_list_add(&present, segment->start, segment->end);
    uint64_t lacking = 0;
    VEC_FOREACH (mapping, &parser->image->maps.list) {
        struct range known = {mapping->start, mapping->start + mapping->known_bytes};
        if (mapping->readable && range_list_overlap(&present, known) < mapping->known_bytes)
            lacking += TAKE_LEAVING(mapping->known_bytes, 0);
    }
    parser->image->is_damaged |= lacking > 0;
    if (lacking && parser->wanted_bytes <= parser->file_bytes)
        string_list_add(&parser->image->warnings,
                        "'%s' is damaged: it lacks %s that its own notes list; using the rest",
                        parser->path, units_size((double)lacking).text);
}

static struct error *add_mappings(struct parser *parser)
{
    struct image *image = parser->image;
    struct cursor own = parser->found.own_mappings;
    image->has_details =
        own.left &&
        !error_failed(maps_parse(xstrndup((const char *)own.at, own.left), &image->maps));
    if (!image->has_details)
        TRY(maps_parse(describe_mappings(parser), &image->maps));

    VEC_FOREACH (segment, &parser->loads) {
        struct mapping *mapping = (struct mapping *)maps_find(&image->maps, segment->start);
        uint64_t stored = mapping ? segment->start + segment->stored_bytes - mapping->start : 0;
        if (mapping && (!image->has_details || (segment->is_cut && stored < mapping->known_bytes)))
            mapping->known_bytes = stored;
    }
    TRY(bound_mappings(parser));
    if (image->has_details)
        find_lacking(parser);
    return NULL;
}

static void parser_free(struct parser *parser)
{
    VEC_FOREACH (buffer, &parser->buffers)
        free(*buffer);
    free(parser->buffers.items);
    free(parser->loads.items);
    free(parser->notes.items);
    free(parser->found.files.items);
}

// Takes over @spool.
static struct image *image_of(const char *path, struct spool *spool)
{
    struct image *image = image_new();
    image->title = xasprintf("'%s'", path);
    VEC_PUSH(&image->fds, spool->fd);
    image->is_damaged = spool->damage != NULL;
    if (spool->damage)
        string_list_add(&image->warnings, "%s; using what comes before", spool->damage->message);
    error_free(spool->damage);
    return image;
}

struct error *core_open(const char *path, struct image **ret)
{
    struct spool spool;
    TRY(spool_open(path, true, check_is_core, &spool));
    AUTO(image_closep) struct image *image = image_of(path, &spool);
    AUTO(parser_free)
    struct parser parser = {
        .image = image, .path = path, .fd = spool.fd, .file_bytes = spool.bytes};
    TRY(read_headers(&parser));
    TRY(read_notes(&parser));
    TRY(add_extents(&parser));
    TRY(add_mappings(&parser));

    image->is_damaged |= parser.wanted_bytes > spool.bytes;
    if (parser.wanted_bytes > spool.bytes)
        string_list_add(&image->warnings, "'%s' is truncated, to %s of %s; using what is there",
                        path, units_size((double)spool.bytes).text,
                        units_size((double)parser.wanted_bytes).text);
    image->has_all_threads = image->threads.count && !image->is_damaged;
    if (!image->name)
        image->name = xstrdup("");
    if (!image->extents.count && image->is_damaged)
        return error_new(ERR_FORMAT, "core '%s' is truncated before any of its memory", path);
    *ret = TAKE(image);
    return NULL;
}

struct error *core_open_raw(const char *path, struct image **ret)
{
    struct spool spool, unpacked;
    TRY(spool_open(path, false, NULL, &spool));
    AUTO(error_freep)
    struct error *err = spool_open(file_fd_path(spool.fd).text, true, check_is_core, &unpacked);
    if (!err) {
        close(spool.fd);
        spool = unpacked;
    }
    AUTO(image_closep) struct image *image = image_of(path, &spool);
    if (err && err->code != ERR_FORMAT)
        return TAKE(err);

    image->name = xstrdup("");
    VEC_PUSH(&image->maps.list, {.end = spool.bytes, .path = "", .known_bytes = spool.bytes});
    image_add_file_extents(image, (struct range){0, spool.bytes}, spool.fd, 0);
    *ret = TAKE(image);
    return NULL;
}
