#include "image/live_memory.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "process/pagemap.h"

#define MAX_SHARED_FILE_BYTES (64 * MIB) // in all; past that, only what is resident is read

#define MAX_FILLED_BYTES (64 * KIB) // of holes in a mapping, that are not worth opening its file
#define UNOPENED_WARNING "cannot open %s, so only what the process has used of it is read"

// The bits of coredump_filter. Each kind's shared form is the next bit up.
enum {
    FILTER_ANONYMOUS = 1 << 0,
    FILTER_FILE = 1 << 2,
    FILTER_ELF_HEADERS = 1 << 4,
    FILTER_HUGETLB = 1 << 5,
    FILTER_DEFAULT = 0x33,
};

/** A process whose memory is read. */
struct source {
    int mem_fd, pagemap_fd;
};

struct builder {
    struct image *image;
    const struct process *process;
    enum live_contents contents;
    unsigned filter;
    struct maps *before;
    struct maps clone_details; // empty without a clone
    struct source running, still;
    uint64_t shared_file_bytes;
    uint64_t late_bytes; // that are read from the running process
};

static unsigned read_filter(const struct process *process)
{
    AUTO(freep) char *text = NULL;
    if (error_failed(file_read_text(process->dir_fd, "coredump_filter", &text)) || !*text)
        return FILTER_DEFAULT;
    return (unsigned)strtoul(text, NULL, 16);
}

// As the kernel decides, but that memory which cannot be used, and never was, is left out.
static bool is_wanted_whole(const struct mapping *mapping, unsigned filter)
{
    bool written = mapping->anonymous_bytes || mapping->swap_bytes;
    if (strcmp(mapping->path, "[vdso]") == 0)
        return true;
    if (text_starts_with(mapping->path, "[v") || (!mapping->readable && !written))
        return false;
    if (mapping->flags & MAPPING_HUGETLB)
        return filter & FILTER_HUGETLB << mapping->shared;
    if (mapping->shared) {
        bool unlinked = text_ends_with(mapping->path, MAPS_DELETED) || *mapping->path != '/';
        return filter & (unlinked ? FILTER_ANONYMOUS : FILTER_FILE) << 1;
    }
    return ((written || !mapping->inode) && filter & FILTER_ANONYMOUS) ||
           (mapping->inode && filter & FILTER_FILE);
}

// It may hold pointers, which no core has.
static bool is_written_file(const struct mapping *mapping, enum live_contents contents)
{
    return contents == LIVE_ALL_DATA && mapping->shared && mapping->writable &&
           !is_wanted_whole(mapping, FILTER_DEFAULT) && !text_starts_with(mapping->path, "[v");
}

static bool is_excluded(const struct mapping *mapping, enum live_contents contents)
{
    return mapping->flags & MAPPING_DEVICE ||
           (mapping->flags & MAPPING_DONT_DUMP && contents != LIVE_ALL_DATA);
}

struct error *live_estimate_core(const struct process *process, uint64_t *ret_bytes)
{
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read_details(process, &maps));
    unsigned filter = read_filter(process);
    *ret_bytes = 0;
    VEC_FOREACH (mapping, &maps.list) {
        if (!is_excluded(mapping, LIVE_AS_CORE) && is_wanted_whole(mapping, filter))
            *ret_bytes += mapping->anonymous_bytes + mapping->swap_bytes;
    }
    return NULL;
}

// The clone's details are those of the very instant, but it maps a file's pages only as it uses
// them.
static void fill_details(const struct builder *builder, struct mapping *mapping)
{
    const struct mapping *before = maps_find(builder->before, mapping->start);
    const struct mapping *clone = maps_find(&builder->clone_details, mapping->start);
    bool forked = clone && !(clone->flags & MAPPING_WIPE_ON_FORK);
    const struct mapping *best = forked ? clone : before;

    mapping->flags = clone ? clone->flags : best ? best->flags : 0;
    if (builder->image->snapshot->clone && !clone)
        mapping->flags |= MAPPING_DONT_FORK;
    if (!best)
        return;
    mapping->anonymous_bytes = best->anonymous_bytes;
    mapping->swap_bytes = best->swap_bytes;
    mapping->huge_bytes = (before ?: best)->huge_bytes;
    mapping->rss_bytes = (before && !maps_is_anonymous(mapping) ? before : best)->rss_bytes;
}

static void add_copies(struct image *image, struct range range)
{
    const struct paused_state *state = &image->snapshot->state;
    for (size_t i = RANGE_SEARCH(&state->copies, range.start);
         i < state->copies.count && state->copies.items[i].start < range.end; i++) {
        const struct paused_state_copy *copy = &state->copies.items[i];
        struct range part = {MAX(copy->start, range.start), MIN(copy->end, range.end)};
        image_add_extent(image, part, image->snapshot->copies_fd,
                         copy->offset + (part.start - copy->start));
    }
}

static void add_touched(struct image *image, struct range range, struct source source)
{
    AUTO(vec_freep) range_list touched = {0};
    pagemap_find_touched(source.pagemap_fd, range, &touched);
    VEC_FOREACH (part, &touched)
        image_add_extent(image, *part, source.mem_fd, part->start);
}

// What was not copied in the pause, the process was not using then. Tells whether anything was.
static bool add_file_and_copies(struct image *image, const struct mapping *mapping, int fd)
{
    const struct paused_state *state = &image->snapshot->state;
    uint64_t at = mapping->start, skew = mapping->file_offset - mapping->start;
    for (size_t i = RANGE_SEARCH(&state->copies, at);
         i < state->copies.count && state->copies.items[i].start < mapping->end; i++) {
        struct range part = {MAX(state->copies.items[i].start, at),
                             MIN(state->copies.items[i].end, mapping->end)};
        image_add_file_extents(image, (struct range){at, part.start}, fd, at + skew);
        add_copies(image, part);
        at = part.end;
    }
    image_add_file_extents(image, (struct range){at, mapping->end}, fd, at + skew);
    return at > mapping->start;
}

// Through the process, reading a page of shared memory that nothing has touched would allocate it.
// Tells whether it is as it was in the pause.
static bool add_shared(struct builder *builder, const struct mapping *mapping)
{
    struct image *image = builder->image;
    struct range range = {mapping->start, mapping->end};
    uint64_t file_bytes = is_written_file(mapping, builder->contents) ? range.end - range.start : 0;
    bool is_too_large = builder->shared_file_bytes + file_bytes > MAX_SHARED_FILE_BYTES;
    builder->shared_file_bytes += is_too_large ? 0 : file_bytes;
    int fd = is_too_large ? -1 : maps_open_file(builder->process, mapping);
    if (fd >= 0) {
        VEC_PUSH(&image->fds, fd);
        // Of one that it has never touched, as a worker has from its master, there was none to
        // copy.
        bool is_untouched = builder->contents == LIVE_ALL_DATA && !mapping->rss_bytes &&
                            !mapping->swap_bytes &&
                            range.end - range.start <= PAUSED_STATE_MAX_SHARED_BYTES;
        return add_file_and_copies(image, mapping, fd) || is_untouched || !image->snapshot->clone;
    }
    add_touched(image, range, image->snapshot->clone ? builder->running : builder->still);
    if (*mapping->path == '/' && !is_too_large) // not the kernel's own, as io_uring's rings are
        string_list_add(&image->warnings, UNOPENED_WARNING, mapping->path);
    return !image->snapshot->clone && !is_too_large;
}

// A private mapping of a tmpfs file has holes too, which a read through the process would fill.
// Tells whether @mapping may be one; tmpfs has no major device number.
static bool add_private_shmem(struct builder *builder, const struct mapping *mapping,
                              struct source source)
{
    struct image *image = builder->image;
    struct range range = {mapping->start, mapping->end};
    if (mapping->device >> 32 || range.end - range.start <= mapping->rss_bytes + MAX_FILLED_BYTES)
        return false;
    struct statfs system;
    AUTO(closep) int fd = maps_open_file(builder->process, mapping);
    if (fd < 0 && (text_starts_with(mapping->path, "/memfd:") ||
                   text_starts_with(mapping->path, "/dev/shm/"))) {
        add_touched(image, range, source);
        VEC_PUSH(&image->unsure, range);
        string_list_add(&image->warnings, UNOPENED_WARNING, mapping->path);
        return true;
    }
    if (fstatfs(fd, &system) != 0 || system.f_type != TMPFS_MAGIC)
        return false;

    AUTO(vec_freep) range_list touched = {0};
    pagemap_find_touched(source.pagemap_fd, range, &touched);
    uint64_t at = range.start, skew = mapping->file_offset - range.start;
    VEC_FOREACH (part, &touched) {
        image_add_file_extents(image, (struct range){at, part->start}, fd, at + skew);
        image_add_extent(image, *part, source.mem_fd, part->start);
        at = part->end;
    }
    image_add_file_extents(image, (struct range){at, range.end}, fd, at + skew);
    VEC_PUSH(&image->fds, TAKE_FD(fd));
    return true;
}

static uint64_t extent_bytes_from(const struct image *image, uint64_t addr)
{
    uint64_t bytes = 0;
    for (size_t i = RANGE_SEARCH(&image->extents, addr); i < image->extents.count; i++)
        bytes += image->extents.items[i].end - MAX(image->extents.items[i].start, addr);
    return bytes;
}

static bool starts_elf_file(const struct builder *builder, const struct mapping *mapping)
{
    char magic[SELFMAG];
    return mapping->inode && mapping->readable && !mapping->shared && !mapping->file_offset &&
           file_read_at(builder->still.mem_fd, mapping->start, magic, sizeof(magic)) &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static void add_contents(struct builder *builder, struct mapping *mapping)
{
    struct image *image = builder->image;
    struct range range = {mapping->start, mapping->end};
    if (is_excluded(mapping, builder->contents))
        return;
    if (!is_wanted_whole(mapping, builder->filter) &&
        !is_written_file(mapping, builder->contents)) {
        if (builder->filter & FILTER_ELF_HEADERS && starts_elf_file(builder, mapping))
            mapping->known_bytes = builder->image->page_bytes;
        range.end = range.start + mapping->known_bytes;
        image_add_extent(image, range, builder->still.mem_fd, range.start);
        return;
    }

    mapping->known_bytes = mapping->end - mapping->start;
    bool dont_dump_too = builder->contents == LIVE_ALL_DATA;
    bool unforked = image->snapshot->clone && paused_state_is_unforked(mapping, dont_dump_too);
    if (unforked &&
        paused_state_is_unforked(maps_find(builder->before, range.start), dont_dump_too)) {
        add_copies(image, range);
        return;
    }

    struct source source = unforked ? builder->running : builder->still;
    bool is_late = unforked;
    if (mapping->shared)
        is_late = !add_shared(builder, mapping) && mapping->writable;
    else if (mapping->inode ? mapping->flags & MAPPING_HUGETLB
                            : strcmp(mapping->path, "[vdso]") != 0)
        add_touched(image, range, source);
    else if (!mapping->inode || !add_private_shmem(builder, mapping, source))
        image_add_extent(image, range, source.mem_fd, range.start);
    if (is_late)
        VEC_PUSH(&image->unsure, range);
    if (is_late && image->snapshot->clone)
        builder->late_bytes += extent_bytes_from(image, range.start);
}

static struct error *open_source(struct image *image, const struct process *process,
                                 struct source *ret)
{
    ret->mem_fd = process->mem_fd;
    TRY(pagemap_open(process, &ret->pagemap_fd));
    VEC_PUSH(&image->fds, ret->pagemap_fd);
    return NULL;
}

static struct error *add_memory(struct builder *builder)
{
    struct image *image = builder->image;
    const struct process *clone = image->snapshot->clone;
    TRY(maps_parse(xstrdup(image->snapshot->state.maps_text.items), &image->maps));
    if (builder->contents == LIVE_STACKS) {
        VEC_FOREACH (mapping, &image->maps.list)
            add_copies(image, (struct range){mapping->start, mapping->end});
        return NULL;
    }

    TRY(open_source(image, clone ? clone : builder->process, &builder->still));
    if (clone && error_failed(open_source(image, builder->process, &builder->running)))
        builder->running = builder->still; // it has exited since
    TRY(clone ? maps_read_details(clone, &builder->clone_details)
              : maps_read_details(builder->process, builder->before));
    image->has_details = true;
    VEC_FOREACH (mapping, &image->maps.list) {
        fill_details(builder, mapping);
        add_contents(builder, mapping);
    }
    if (builder->late_bytes && builder->contents != LIVE_ALL_DATA)
        string_list_add(
            &image->warnings,
            "%s of shared memory is read while the process runs on; --freeze avoids that",
            units_size((double)builder->late_bytes).text);
    return NULL;
}

struct error *live_memory_add(struct image *image, const struct process *process,
                              enum live_contents contents, struct maps *before)
{
    struct builder builder = {
        .image = image,
        .process = process,
        .contents = contents,
        .filter = contents == LIVE_AS_CORE ? read_filter(process) : FILTER_DEFAULT,
        .before = before,
    };
    struct error *err = add_memory(&builder);
    maps_free(&builder.clone_details);
    return err;
}

static int compare_extents(const void *a, const void *b)
{
    return COMPARE(((const struct image_extent *)a)->start,
                   ((const struct image_extent *)b)->start);
}

void live_add_new_memory(struct image *image, range_list *added)
{
    const struct process *process = image->modules->process;
    AUTO(maps_free) struct maps maps = {0};
    AUTO(closep) int pagemap_fd = -1;
    if (error_failed(maps_read(process, &maps)) || error_failed(pagemap_open(process, &pagemap_fd)))
        return;

    AUTO(vec_freep) range_list touched = {0}, known = {0};
    image_find_data(image, (struct range){0, UINT64_MAX}, &known);
    VEC_FOREACH (mapping, &maps.list) {
        if (mapping->writable && maps_is_anonymous(mapping) &&
            !(mapping > maps.list.items && text_starts_with(mapping[-1].path, MAPS_GATE_PATH)))
            pagemap_find_touched(pagemap_fd, (struct range){mapping->start, mapping->end},
                                 &touched);
    }
    size_t first = added->count;
    VEC_FOREACH (range, &touched)
        range_list_add_except(added, *range, &known);
    for (size_t i = first; i < added->count; i++)
        VEC_PUSH(&image->extents, {added->items[i].start, added->items[i].end,
                                   added->items[i].start, process->mem_fd});
    VEC_SORT(&image->extents, compare_extents);
}
