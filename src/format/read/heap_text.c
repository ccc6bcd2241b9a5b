// The heap profiles that gperftools and jemalloc write as text. Go's is like the first, with the
// names in comments and no list of files.
//
//     heap profile: 3: 600 [4: 800] @ heapprofile      heap_v2/524288
//     3: 600 [4: 800] @ 0x401136 0x401200                t*: 3: 600 [0: 0]
//                                                      @ 0x401136 0x401200
//     MAPPED_LIBRARIES:                                  t*: 3: 600 [0: 0]
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "base/text.h"
#include "format/read/reader.h"

#define GPERFTOOLS_HEADER "heap profile:"
#define JEMALLOC_HEADER "heap_v2/"
#define MAX_VALUE 9e18 // fits in 64 bits, and is refused later as too large

// The entry points of both, which show wherever the allocator is linked into the program.
#define ALLOCATOR_FRAMES                                                                     \
    "^((tc_|je_)?(malloc|calloc|realloc|memalign|posix_memalign|aligned_alloc|p?valloc|[mr]" \
    "allocx)"                                                                                \
    "|tc_new(array)?(_nothrow)?|operator new(\\[\\])?|(void\\* )?newImpl(<.*)?|tcmalloc::.*" \
    "|(je_)?malloc_default|(.*::)?do_malloc(_or_cpp_alloc)?|DoSampledAllocation)$"

struct counts {
    double live_blocks, live_bytes, all_blocks, all_bytes;
};

struct parser {
    struct profile *profile;
    struct intmap locations;
    const char *at;
    bool is_jemalloc, awaits_counts, awaits_names;
    double interval; // 1 or less if every block is counted
};

static bool take(struct parser *parser, const char *word)
{
    parser->at += strspn(parser->at, " \t");
    bool found = text_starts_with(parser->at, word);
    parser->at += found ? strlen(word) : 0;
    return found;
}

static bool take_number(struct parser *parser, int base, uint64_t *ret)
{
    parser->at += strspn(parser->at, " \t");
    if (!isxdigit((unsigned char)*parser->at))
        return false;
    char *end;
    errno = 0;
    *ret = strtoull(parser->at, &end, base);
    bool sound = end != parser->at && !errno;
    parser->at = end;
    return sound;
}

static bool at_line_end(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t");
    return *parser->at == '\n' || !*parser->at;
}

static bool take_counts(struct parser *parser, struct counts *ret)
{
    uint64_t numbers[4];
    if (!take_number(parser, 10, &numbers[0]) || !take(parser, ":") ||
        !take_number(parser, 10, &numbers[1]) || !take(parser, "[") ||
        !take_number(parser, 10, &numbers[2]) || !take(parser, ":") ||
        !take_number(parser, 10, &numbers[3]) || !take(parser, "]"))
        return false;
    *ret = (struct counts){(double)numbers[0], (double)numbers[1], (double)numbers[2],
                           (double)numbers[3]};
    return true;
}

static void scale(const struct parser *parser, double blocks, double bytes, int64_t *values)
{
    double factor = 1;
    if (parser->interval > 1 && blocks > 0 && bytes > 0)
        factor = -1 / expm1(-bytes / blocks / parser->interval);
    values[0] = llround(fmin(blocks * factor, MAX_VALUE));
    values[1] = llround(fmin(bytes * factor, MAX_VALUE));
}

static void set_values(const struct parser *parser, const struct counts *counts)
{
    int64_t *values = parser->profile->samples.items[parser->profile->samples.count - 1].values;
    scale(parser, counts->all_blocks, counts->all_bytes, values);
    scale(parser, counts->live_blocks, counts->live_bytes, values + 2);
}

static bool take_header(struct parser *parser)
{
    uint64_t interval = 0;
    parser->is_jemalloc = take(parser, JEMALLOC_HEADER);
    if (parser->is_jemalloc) {
        bool sound = take_number(parser, 10, &interval);
        parser->interval = (double)interval;
        return sound;
    }

    struct counts counts;
    if (!take(parser, GPERFTOOLS_HEADER) || !take_counts(parser, &counts) || !take(parser, "@"))
        return false;
    if (take(parser, "heapprofile") || !take(parser, "heap"))
        return true;
    take(parser, "z");
    double multiple = take(parser, "_v2") ? 1 : 2; // of the interval, that the header gives
    if (take(parser, "/") && !take_number(parser, 10, &interval))
        return false;
    parser->interval = floor((double)interval / multiple);
    return true;
}

// Stops just past the limit on depth, for the caller to notice.
static bool take_stack(struct parser *parser)
{
    profile_add_sample(parser->profile, (int64_t[PROFILE_MAX_TYPES]){0});
    for (size_t depth = 0; !at_line_end(parser); depth++) {
        uint64_t addr;
        if (depth > PROFILE_MAX_DEPTH || !take_number(parser, 16, &addr))
            return false;
        // A return address may belong to the next line, or the next function.
        reader_add_address(parser->profile, &parser->locations, addr - (addr > 0));
    }
    return true;
}

// "0x4a0  main.keep+0x20  /src/main.go:10". These lines take the place of the bare addresses, since
// they have the inlined calls too.
static void take_named_frame(struct parser *parser)
{
    struct profile *profile = parser->profile;
    uint64_t addr;
    if (!profile->samples.count || !take(parser, "0x") || !take_number(parser, 16, &addr) ||
        at_line_end(parser))
        return;
    AUTO(freep) char *name = xstrndup(parser->at, strcspn(parser->at, "\n"));
    char *offset = strstr(name, "+0x"), *colon = strrchr(name, ':');
    if (!offset || !colon || colon < offset)
        return;
    char *file = offset + strcspn(offset, " \t:");
    *offset = *colon = '\0';

    struct profile_sample *sample = &profile->samples.items[profile->samples.count - 1];
    if (TAKE_LEAVING(parser->awaits_names, false))
        profile->frames.count -= TAKE_LEAVING(sample->frame_count, 0);
    profile_add_frame(profile, profile_add_location(profile, PROFILE_NO_MAPPING, addr));
    profile_add_line(profile, name, name, file + strspn(file, " \t"),
                     (int)strtol(colon + 1, NULL, 10));
}

static bool take_record(struct parser *parser)
{
    struct counts counts;
    if (at_line_end(parser))
        return true;
    if (take(parser, "#")) {
        take_named_frame(parser);
        return true;
    }
    if (!parser->is_jemalloc) {
        if (!take_counts(parser, &counts) || !take(parser, "@") || !take_stack(parser))
            return false;
        set_values(parser, &counts);
        parser->awaits_names = true;
        return true;
    }

    if (take(parser, "@")) {
        bool in_turn = !parser->awaits_counts;
        parser->awaits_counts = true;
        return in_turn && take_stack(parser);
    }
    // The lines of single threads repeat what the line of all says.
    if (!take(parser, "t*:"))
        return take(parser, "t") || take(parser, "f:");
    if (!take_counts(parser, &counts))
        return false;
    if (parser->awaits_counts)
        set_values(parser, &counts);
    parser->awaits_counts = false;
    return true;
}

static bool next_line(struct parser *parser)
{
    parser->at = strchrnul(parser->at, '\n');
    return *parser->at && *++parser->at;
}

// jemalloc leaves the sums of all allocations at zero unless it is asked for them.
static void drop_unused_types(struct profile *profile)
{
    VEC_FOREACH (sample, &profile->samples) {
        if (sample->values[0] || sample->values[1])
            return;
    }
    VEC_FOREACH (sample, &profile->samples)
        memcpy(sample->values, sample->values + 2, 2 * sizeof(*sample->values));
    memcpy(profile->types.items, profile->types.items + 2, 2 * sizeof(*profile->types.items));
    profile->types.count = 2;
}

static struct error *parse(struct parser *parser)
{
    struct profile *profile = parser->profile;
    size_t line = 1;
    bool sound = take_header(parser);
    while (sound && next_line(parser)) {
        line++;
        if (take(parser, "MAPPED_LIBRARIES:") || take(parser, "--- Memory map: ---")) {
            next_line(parser);
            return reader_place_addresses(profile, parser->at, strlen(parser->at));
        }
        if (take(parser, "# runtime.MemStats"))
            return NULL;
        sound = take_record(parser);
    }

    if (profile->samples.count &&
        profile->samples.items[profile->samples.count - 1].frame_count > PROFILE_MAX_DEPTH)
        return reader_too_deep();
    if (!sound && next_line(parser))
        return error_new(ERR_FORMAT, "line %zu is not part of a %s heap profile", line,
                         parser->is_jemalloc ? "jemalloc" : "gperftools");
    return reader_cut_short("before its list of mapped files");
}

bool read_heap_text_detect(const uint8_t *data, size_t bytes __attribute__((unused)))
{
    const char *text = (const char *)data + strspn((const char *)data, " \t\n");
    return text_starts_with(text, GPERFTOOLS_HEADER) || text_starts_with(text, JEMALLOC_HEADER);
}

struct error *read_heap_text(const uint8_t *data, size_t bytes __attribute__((unused)),
                             struct reading *reading)
{
    struct profile *profile = reading->profile;
    profile_add_heap_types(profile);
    const char *text = (const char *)data + strspn((const char *)data, " \t\n");
    struct parser parser = {.profile = profile, .locations = INTMAP_OF(uint32_t), .at = text};
    struct error *err = parse(&parser);
    intmap_clear(&parser.locations);

    profile->period = llround(fmin(fmax(parser.interval, 1), MAX_VALUE));
    if (parser.is_jemalloc)
        drop_unused_types(profile);
    reading->drop_frames = ALLOCATOR_FRAMES;
    reading->starts_in_allocator = true;
    return err;
}
