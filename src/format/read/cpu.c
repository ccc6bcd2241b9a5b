// The CPU profiles of gperftools: 64-bit words, then a copy of /proc/PID/maps.
//
//     0 3 0 microseconds 0       the header
//     count depth address...     for each stack
//     0 1 0                      the end
#include "base/cursor.h"
#include "format/read/reader.h"

#define MAX_PERIOD_US 1000000000

static bool take_word(struct cursor *words, uint64_t *ret)
{
    *ret = cursor_number(words, sizeof(*ret));
    return !words->failed;
}

bool read_cpu_detect(const uint8_t *data, size_t bytes)
{
    static const uint64_t start[] = {0, 3};
    return bytes > sizeof(uint64_t) && memcmp(data, start, MIN(bytes, sizeof(start))) == 0;
}

static struct error *read_stacks(struct cursor *words, struct profile *profile,
                                 struct intmap *locations)
{
    for (uint64_t count, depth, leaf; take_word(words, &count) && take_word(words, &depth);) {
        if (depth > PROFILE_MAX_DEPTH)
            return reader_too_deep();
        if (!depth)
            return error_new(ERR_FORMAT, "it is damaged: a stack has no frames");
        if (!take_word(words, &leaf))
            break;
        if (!count && !leaf)
            return NULL;

        int64_t ns;
        if (__builtin_mul_overflow(count, profile->period, &ns))
            return error_new(ERR_FORMAT, "its values are too large to add up");
        profile_add_sample(profile, (int64_t[]){(int64_t)count, ns});
        reader_add_address(profile, locations, leaf);

        // The rest are return addresses, though some unwinders give the leaf once more.
        for (uint64_t i = 1, addr; i < depth && take_word(words, &addr); i++) {
            if (i > 1 || addr != leaf)
                reader_add_address(profile, locations, addr - (addr > 0));
        }
    }
    return reader_cut_short(
        "among its stacks; a profile is whole only once its program has exited");
}

struct error *read_cpu(const uint8_t *data, size_t bytes, struct reading *reading)
{
    struct cursor words = {.at = data, .left = bytes};
    uint64_t header[5];
    for (size_t i = 0; i < ARRAY_SIZE(header); i++) {
        if (!take_word(&words, &header[i]))
            return reader_cut_short("in its header");
    }
    if (header[2] || !header[3] || header[3] > MAX_PERIOD_US)
        return error_new(ERR_FORMAT, "it is damaged: its header is not that of a CPU profile");

    struct profile *profile = reading->profile;
    profile->period = (int64_t)header[3] * 1000;
    profile->period_type = profile_type_of(profile, "cpu", "nanoseconds");
    VEC_PUSH(&profile->types, profile_type_of(profile, "samples", "count"));
    VEC_PUSH(&profile->types, profile->period_type);

    AUTO(intmap_clear) struct intmap locations = INTMAP_OF(uint32_t);
    TRY(read_stacks(&words, profile, &locations));
    return reader_place_addresses(profile, (const char *)words.at, words.left);
}
