#include "format/read/load.h"

#include <errno.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/stream/infile.h"
#include "base/text.h"
#include "base/units.h"
#include "format/read/reader.h"
#include "profile/filter.h"

#define CHUNK_BYTES (256 * KIB)
#define UNCHECKED_BYTES (64 * CHUNK_BYTES)
#define MAX_MAGNITUDE 2e18 // so that the difference of two sums fits in 64 bits
#define SNIFF_BYTES 256

static const struct reader {
    reader_detect *detect;
    reader_parse *parse;
} readers[] = {
    {read_heap_text_detect, read_heap_text},
    {read_cpu_detect, read_cpu},
    {read_folded_detect, read_folded},
    {read_pprof_detect, read_pprof},
};

// Where the characters of a text lie. Of UTF-16, only what fits in a byte is of any use here.
struct encoding {
    size_t first, step;
};

static struct encoding encoding_of(const byte_list *bytes)
{
    if (bytes->count >= 3 && memcmp(bytes->items, "\xef\xbb\xbf", 3) == 0)
        return (struct encoding){3, 1};
    if (bytes->count >= 2 && memcmp(bytes->items, "\xff\xfe", 2) == 0)
        return (struct encoding){2, 2};
    if (bytes->count >= 2 && memcmp(bytes->items, "\xfe\xff", 2) == 0)
        return (struct encoding){3, 2};
    return (struct encoding){0, 1};
}

// Makes each kind of line ending a newline. @out may be the same bytes.
static size_t decode_text(const byte_list *bytes, uint8_t *out, size_t max_bytes)
{
    struct encoding encoding = encoding_of(bytes);
    size_t count = 0;
    uint8_t last = 0;
    for (size_t i = encoding.first; i < bytes->count && count < max_bytes; i += encoding.step) {
        uint8_t byte = bytes->items[i];
        if (last != '\r' || (byte != '\n' && byte != '\r'))
            out[count++] = byte == '\r' ? '\n' : byte;
        last = byte;
    }
    return count;
}

static void tidy_if_text(byte_list *bytes)
{
    uint8_t start[SNIFF_BYTES + 1] = {0};
    size_t count = decode_text(bytes, start, SNIFF_BYTES);
    if (reader_is_text(start, count))
        bytes->count = decode_text(bytes, bytes->items, SIZE_MAX);
    VEC_PUSH(bytes, '\0');
    bytes->count--;
}

static bool is_elf(const byte_list *bytes)
{
    return bytes->count >= 4 && memcmp(bytes->items, "\177ELF", 4) == 0;
}

static struct error *unknown_format(const byte_list *bytes)
{
    if (is_elf(bytes))
        return error_new(ERR_FORMAT, "it is a program or a core, not a profile; name a program "
                                     "with --exe");
    return error_new(ERR_FORMAT,
                     "it is not a profile of pprof, gperftools or jemalloc, nor folded stacks");
}

static bool is_in_allocator(const struct profile *profile, uint32_t location)
{
    uint32_t mapping = profile->locations.items[location].mapping;
    if (mapping == PROFILE_NO_MAPPING)
        return false;
    const char *name = file_base_name(profile_text(profile, profile->mappings.items[mapping].path));
    return text_starts_with(name, "libjemalloc") || text_starts_with(name, "libtcmalloc");
}

// By module too, since the functions inside a stripped allocator have no names.
static void cut_allocator_frames(struct reading *reading)
{
    struct profile *profile = reading->profile;
    AUTO(filter_freep) regex_t *drop = NULL;
    AUTO(filter_freep) regex_t *keep = NULL;
    if (!error_failed(filter_compile(reading->drop_frames, &drop)) &&
        !error_failed(filter_compile(reading->keep_frames, &keep)) && drop)
        filter_inner_frames(profile, drop, keep);

    VEC_FOREACH (sample, &profile->samples) {
        while (reading->starts_in_allocator && sample->frame_count > 1 &&
               is_in_allocator(profile, profile->frames.items[sample->first_frame])) {
            sample->first_frame++;
            sample->frame_count--;
        }
    }
}

static struct error *check_limits(const struct profile *profile)
{
    double magnitudes[PROFILE_MAX_TYPES] = {0};
    VEC_FOREACH (sample, &profile->samples) {
        size_t depth = 0;
        for (size_t i = 0; i < sample->frame_count; i++)
            depth +=
                profile->locations.items[profile->frames.items[sample->first_frame + i]].line_count;
        if (depth > PROFILE_MAX_DEPTH)
            return reader_too_deep();
        for (size_t type = 0; type < profile->types.count; type++) {
            magnitudes[type] += fabs((double)sample->values[type]);
            if (magnitudes[type] > MAX_MAGNITUDE)
                return error_new(ERR_FORMAT, "its values are too large to add up");
        }
    }
    return NULL;
}

static void reading_free(struct reading *reading)
{
    profile_free(reading->profile);
    free(reading->patterns[0]);
    free(reading->patterns[1]);
}

struct error *load_bytes(byte_list *bytes, int64_t time_ns, struct namer *namer,
                         struct profile **ret, bool *ret_undated)
{
    tidy_if_text(bytes);
    if (strspn((const char *)bytes->items, " \t\r\n") == bytes->count)
        return error_new(ERR_FORMAT, "it is empty");
    const struct reader *reader = readers;
    while (!reader->detect(bytes->items, bytes->count)) {
        if (++reader == readers + ARRAY_SIZE(readers))
            return unknown_format(bytes);
    }

    AUTO(reading_free) struct reading reading = {.profile = profile_new()};
    TRY(reader->parse(bytes->items, bytes->count, &reading));
    if (ret_undated)
        *ret_undated = !reading.profile->time_ns;
    if (!reading.profile->time_ns) {
        reading.profile->time_ns = time_ns;
        reading.profile->duration_ns = 0;
    }
    namer_name(namer, reading.profile);
    cut_allocator_frames(&reading);
    TRY(check_limits(reading.profile));
    *ret = TAKE(reading.profile);
    return NULL;
}

static struct error *check_size(const char *path, uint64_t bytes)
{
    if (bytes <= LOAD_MAX_BYTES)
        return NULL;
    return error_new(ERR_FORMAT, "cannot read '%s': it unpacks to more than the limit of %s", path,
                     units_size(LOAD_MAX_BYTES).text);
}

// Refuses a file that is too large without spending memory on it, unless it can be read only once.
static struct error *check_size_ahead(const char *path, const struct infile *opened)
{
    struct stat info;
    if (fstat(infile_plain_fd(opened), &info) == 0)
        return check_size(path, (uint64_t)info.st_size);
    if (strcmp(path, "-") == 0 || stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return NULL;

    AUTO(infile_closep) struct infile *file = NULL;
    AUTO(freep) void *chunk = xzalloc(CHUNK_BYTES);
    TRY(infile_open(path, true, &file));
    for (size_t got = CHUNK_BYTES, bytes = 0; got == CHUNK_BYTES;) {
        TRY(infile_read(file, chunk, CHUNK_BYTES, &got));
        TRY(check_size(path, bytes += got));
    }
    return NULL;
}

struct error *load_whole(const char *path, byte_list *bytes)
{
    AUTO(infile_closep) struct infile *file = NULL;
    TRY(infile_open(path, true, &file));
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES && !is_elf(bytes);) {
        VEC_RESERVE(bytes, CHUNK_BYTES);
        TRY(infile_read(file, bytes->items + bytes->count, CHUNK_BYTES, &got));
        bytes->count += got;
        TRY(bytes->count == UNCHECKED_BYTES ? check_size_ahead(path, file)
                                            : check_size(path, bytes->count));
    }
    return NULL;
}

struct error *load_file(const char *path, struct namer *namer, struct profile **ret,
                        bool *ret_undated)
{
    AUTO(vec_freep) byte_list bytes = {0};
    TRY(load_whole(path, &bytes));

    struct stat info;
    bool is_stdin = strcmp(path, "-") == 0;
    int64_t time_ns = 0;
    if (!is_stdin && stat(path, &info) == 0 && info.st_mtim.tv_sec > 0 &&
        info.st_mtim.tv_sec < INT64_MAX / (int64_t)NS_PER_S)
        time_ns = info.st_mtim.tv_sec * (int64_t)NS_PER_S + info.st_mtim.tv_nsec;
    struct error *err = load_bytes(&bytes, time_ns, namer, ret, ret_undated);
    return is_stdin ? error_wrap(err, "cannot read standard input")
                    : error_wrap(err, "cannot read '%s'", path);
}

struct error *load_packed(const void *data, size_t bytes, struct profile **ret)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(namer_closep) struct namer *namer = NULL;
    AUTO(closep) int fd = memfd_create("profile", MFD_CLOEXEC);
    if (!file_write_at(fd, 0, data, bytes))
        return error_os(errno, "cannot unpack a profile");
    TRY(namer_open(NULL, NULL, &warnings, &namer));
    return load_file(file_fd_path(fd).text, namer, ret, NULL);
}
