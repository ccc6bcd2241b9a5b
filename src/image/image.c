#include "image/image.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/page.h"
#include "base/text.h"
#include "base/units.h"

struct image *image_new(void)
{
    struct image *image = xzalloc(sizeof(*image));
    image->arch = &ARCH_NATIVE;
    image->page_bytes = page_bytes();
    return image;
}

void image_add_thread(struct image *image, struct image_thread thread)
{
    thread.sp = REGS_AT(image->arch, thread.regs, REGS_SP);
    thread.thread_pointer = REGS_AT(image->arch, thread.regs, REGS_THREAD_POINTER);
    VEC_PUSH(&image->threads, thread);
}

struct range image_thread_locals(const struct image *image, const struct image_thread *thread,
                                 uint64_t reach_bytes)
{
    uint64_t pointer = thread->thread_pointer;
    const struct mapping *mapping = maps_find(&image->maps, pointer);
    if (!mapping)
        return (struct range){0};
    if (image->arch->has_tls_above)
        return (struct range){pointer, pointer + MIN(reach_bytes, mapping->end - pointer)};
    return (struct range){pointer - MIN(reach_bytes, pointer - mapping->start), pointer};
}

void image_close(struct image *image)
{
    if (!image)
        return;
    snapshot_free(image->snapshot);
    modules_close(image->modules);
    VEC_FOREACH (fd, &image->fds)
        closep(fd);
    VEC_FOREACH (thread, &image->threads)
        free(thread->name);
    maps_free(&image->maps);
    string_list_free(&image->warnings);
    free(image->fds.items);
    free(image->extents.items);
    free(image->threads.items);
    free(image->vectors.items);
    free(image->auxv.items);
    free(image->kernel_words.items);
    free(image->unsure.items);
    free(image->suspects.items);
    free(image->first_pointers.items);
    free(image->first_fields.items);
    free(image->why_frozen);
    free(image->title);
    free(image->name);
    free(image->arguments);
    free(image);
}

// A live process may have pages that no one can read, as past the end of a mapped file.
static void read_extent(struct image *image, int fd, uint64_t offset, uint8_t *out, size_t bytes)
{
    while (bytes) {
        ssize_t got = pread(fd, out, bytes, (off_t)offset);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            // Of the sources, only /proc/PID/mem has no end to seek. It ends when its process does.
            bool one_page = image->snapshot && (got < 0 || lseek(fd, 0, SEEK_END) >= 0);
            if (!one_page)
                image->read_errno = got < 0 ? errno : ENODATA;
            const struct mapping *mapping = maps_find(&image->maps, offset);
            if (!mapping || !mapping->inode || mapping->shared)
                image->has_unreadable_data = true;
            got =
                (ssize_t)(one_page ? MIN(bytes, MIN_PAGE_BYTES - offset % MIN_PAGE_BYTES) : bytes);
            image->unreadable_bytes += (size_t)got;
            memset(out, 0, (size_t)got);
        }
        out += got;
        offset += (size_t)got;
        bytes -= (size_t)got;
    }
}

static bool is_known(const struct image *image, uint64_t addr, uint64_t end)
{
    while (addr < end) {
        const struct mapping *mapping = maps_find(&image->maps, addr);
        if (!mapping || addr - mapping->start >= mapping->known_bytes)
            return false;
        addr = mapping->start + mapping->known_bytes;
    }
    return true;
}

bool image_read(struct image *image, uint64_t addr, void *buffer, size_t bytes)
{
    uint8_t *out = buffer;
    uint64_t end = addr + bytes, at = addr;
    bool has_gaps = false;
    for (size_t i = RANGE_SEARCH(&image->extents, addr); i < image->extents.count && at < end;
         i++) {
        const struct image_extent *extent = &image->extents.items[i];
        if (extent->start >= end)
            break;
        uint64_t from = MAX(extent->start, at), to = MIN(extent->end, end);
        has_gaps |= from > at;
        memset(out + (at - addr), 0, from - at);
        read_extent(image, extent->fd, extent->offset + (from - extent->start), out + (from - addr),
                    to - from);
        at = to;
    }
    memset(out + (at - addr), 0, bytes - (at - addr));
    return end >= addr && ((at == end && !has_gaps) || is_known(image, addr, end));
}

uint64_t image_word(struct image *image, uint64_t addr)
{
    uint64_t word;
    return image_read(image, addr, &word, sizeof(word)) ? word : 0;
}

void image_withhold(struct image *image)
{
    AUTO(vec_freep) range_list withheld = {0};
    VEC_FOREACH (mapping, &image->maps.list) {
        if (mapping->flags & MAPPING_DONT_DUMP) {
            range_list_add(&withheld, mapping->start, mapping->end);
            mapping->known_bytes = 0;
        }
    }
    image_blank(image, &withheld);
}

void image_blank(struct image *image, const range_list *ranges)
{
    AUTO(vec_freep) __typeof__(image->extents) all = image->extents;
    memset(&image->extents, 0, sizeof(image->extents));
    VEC_FOREACH (extent, &all) {
        AUTO(vec_freep) range_list parts = {0};
        range_list_add_except(&parts, (struct range){extent->start, extent->end}, ranges);
        VEC_FOREACH (part, &parts)
            image_add_extent(image, *part, extent->fd,
                             extent->offset + (part->start - extent->start));
    }
}

void image_warn_of_withheld(struct image *image)
{
    uint64_t bytes = 0;
    VEC_FOREACH (mapping, &image->maps.list)
        bytes += mapping->flags & MAPPING_DONT_DUMP && !mapping->known_bytes
                     ? mapping->anonymous_bytes
                     : 0;
    if (bytes)
        string_list_add(&image->warnings,
                        "the text in %s that the process marks MADV_DONTDUMP is left out",
                        units_size((double)bytes).text);
}

// By now a core's PID may be a stranger's.
char *image_fill_advice(const struct image *image, char *text)
{
    static const char blank[] = "`heapsnap -p PID";
    const char *at = strstr(text, blank);
    if (!at || (!image->snapshot && !*image->name))
        return text;
    AUTO(freep) char *old = text;
    AUTO(freep)
    char *value = image->snapshot ? xasprintf("%d", image->pid) : text_quote_for_shell(image->name);
    return xasprintf("%.*s`heapsnap -%c %s%s", (int)(at - old), old, image->snapshot ? 'p' : 'n',
                     value, at + strlen(blank));
}

struct error *image_check(const struct image *image)
{
    if (image->snapshot)
        TRY(error_wrap(snapshot_check(image->snapshot), "cannot read %s%s%s", image->title,
                       image->why_frozen ? ": " : "", image->why_frozen ?: ""));
    if (image->read_errno == ENODATA)
        return error_new(ERR_GONE, "%s %s while it was being read", image->title,
                         image->snapshot ? "was killed" : "was cut short");
    return image->read_errno ? error_os(image->read_errno, "cannot read %s", image->title) : NULL;
}

struct error *image_finish(struct image *image)
{
    struct error *err = image_check(image);
    if (image->snapshot)
        snapshot_release(image->snapshot);
    if (image->snapshot && image->why_frozen && !err)
        string_list_add(&image->warnings, "%s was frozen for %s while it was read, because %s",
                        image->title, units_time(image->snapshot->longest_pause_ns).text,
                        image->why_frozen);
    if (image->unreadable_bytes)
        string_list_add(&image->warnings, "%s could not be read, and was taken for zeros",
                        units_size((double)image->unreadable_bytes).text);
    return err;
}

struct error *image_require_native(const struct image *image, const char *command)
{
    if (!image->foreign)
        return NULL;
    return error_new(ERR_UNSUPPORTED,
                     "%s is %s, and %s reads only x86-64 and arm64; strings works on it",
                     image->title, image->foreign, command);
}

void image_find_data(const struct image *image, struct range range, range_list *data)
{
    for (size_t i = RANGE_SEARCH(&image->extents, range.start);
         i < image->extents.count && image->extents.items[i].start < range.end; i++)
        range_list_add(data, MAX(image->extents.items[i].start, range.start),
                       MIN(image->extents.items[i].end, range.end));
}

uint64_t image_auxv(const struct image *image, uint64_t type)
{
    for (size_t i = 0; i + 1 < image->auxv.count; i += 2) {
        if (image->auxv.items[i] == type)
            return image->auxv.items[i + 1];
    }
    return 0;
}

// Once a gate has unmapped its data, memory of the program's may come to lie there. The first
// release, whose cores are still read, had a smaller gate that kept its data and did not mark it.
bool image_is_gate_data(struct image *image, const struct mapping *mapping)
{
    const struct mapping *before = mapping > image->maps.list.items ? mapping - 1 : NULL;
    return before && before->end == mapping->start && maps_is_anonymous(mapping) &&
           text_starts_with(before->path, MAPS_GATE_PATH) &&
           (before->end - before->start == 16 * KIB || mapping->flags & MAPPING_GATE_DATA ||
            image_word(image, mapping->start) == MODULES_GATE_MAGIC);
}

void image_add_extent(struct image *image, struct range range, int fd, uint64_t offset)
{
    struct image_extent *last =
        image->extents.count ? &image->extents.items[image->extents.count - 1] : NULL;
    if (range.start >= range.end)
        return;
    if (last && last->fd == fd && last->end == range.start &&
        last->offset + (last->end - last->start) == offset)
        last->end = range.end;
    else
        VEC_PUSH(&image->extents, {range.start, range.end, offset, fd});
}

void image_add_file_extents(struct image *image, struct range range, int fd, uint64_t offset)
{
    uint64_t end = offset + (range.end - range.start);
    for (uint64_t at = offset; at < end;) {
        off_t data = lseek(fd, (off_t)at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return;
        off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
        uint64_t from = data < 0 ? at : (uint64_t)data;
        at = hole <= data ? end : MIN((uint64_t)hole, end);
        image_add_extent(
            image,
            (struct range){range.start + (MIN(from, at) - offset), range.start + (at - offset)}, fd,
            from);
    }
}
