// The readers of profiles against damage, and the ranking of a series against noise.
#include "unit.h"

#include <zlib.h>

#include "base/clock.h"
#include "format/format.h"
#include "format/pprof.h"
#include "format/read/build.h"
#include "format/read/load.h"
#include "profile/merge.h"
#include "profile/tally.h"

#define MAPS                                        \
    "1000-9000 r-xp 00000000 00:00 1 /absent/app\n" \
    "a000-b000 rw-p 00000000 00:00 0 [stack]\n"

static const char gperftools_text[] = "heap profile: 3: 600 [4: 800] @ heap_v2/100\n"
                                      "2: 400 [3: 600] @ 0x1001 0x2001\n"
                                      "1: 200 [1: 200] @ 0x3001 0x2001\n"
                                      "\nMAPPED_LIBRARIES:\n" MAPS;
static const char jemalloc_text[] = "heap_v2/100\n  t*: 3: 600 [0: 0]\n  t0: 3: 600 [0: 0]\n"
                                    "@ 0x1001 0x2001\n  t*: 3: 600 [0: 0]\n  t0: 3: 600 [0: 0]\n"
                                    "\nMAPPED_LIBRARIES:\n" MAPS;

static struct profile *random_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_heap_types(profile);
    profile->time_ns = profile->rss_bytes = 1 + (int64_t)random_below(1ULL << 60);
    VEC_PUSH(&profile->mappings, {0x1000, 0x9000, 0, profile_intern(profile, "/app"), 0, true});
    size_t locations = 12;
    for (size_t i = 0; i < locations; i++) {
        profile_add_location(profile, i % 3 ? 0 : PROFILE_NO_MAPPING, 0x1000 + i);
        for (size_t lines = 1 + random_below(3); lines > 0; lines--) {
            char name[6] = "f";
            random_text(name + 1, sizeof(name) - 1, "a;\"<\n\xff");
            profile_add_line(profile, name, "", "app.c", (int)random_below(3));
        }
    }
    for (size_t samples = random_below(20); samples > 0; samples--) {
        int64_t value = (int64_t)random_below(1ULL << 40) - (1LL << 38);
        profile_add_sample(profile, (int64_t[]){1, value / 3, 2, value});
        for (size_t depth = random_below(6); depth > 0; depth--)
            profile_add_frame(profile, (uint32_t)random_below(locations));
        if (random_below(2))
            profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "pid"),
                                                              .number = (int64_t)random_below(3)});
    }
    return profile;
}

static void encode(const struct profile *profile, byte_list *ret)
{
    AUTO(vec_freep) byte_list packed = {0};
    assert_ok(pprof_encode(profile, &packed));
    VEC_RESERVE(ret, 64 * KIB);
    z_stream stream = {.next_in = packed.items,
                       .avail_in = (uInt)packed.count,
                       .next_out = ret->items,
                       .avail_out = 64 * KIB};
    assert_int_equal(inflateInit2(&stream, 15 + 16), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    ret->count = stream.total_out;
    inflateEnd(&stream);
}

static struct error *load(const void *data, size_t bytes, struct profile **ret)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(namer_closep) struct namer *namer = NULL;
    assert_ok(namer_open(NULL, NULL, &warnings, &namer));
    AUTO(vec_freep) byte_list copy = {0};
    VEC_APPEND(&copy, data, bytes);
    return load_bytes(&copy, 1, namer, ret, NULL);
}

TEST(a_profile_that_is_written_and_read_cancels_itself)
{
    for (int round = 0; round < 300; round++) {
        AUTO(profile_freep) struct profile *profile = random_profile();
        AUTO(profile_freep) struct profile *copy = NULL;
        AUTO(vec_freep) byte_list bytes = {0};
        encode(profile, &bytes);
        assert_ok(load(bytes.items, bytes.count, &copy));
        assert_int_equal(copy->rss_bytes, profile->rss_bytes);
        assert_int_equal(copy->time_ns, profile->time_ns);

        copy->mappings.items[0].start += MIN_PAGE_BYTES;
        copy->mappings.items[0].end += MIN_PAGE_BYTES;
        VEC_FOREACH (location, &copy->locations)
            location->addr += MIN_PAGE_BYTES;
        AUTO(merger_free) struct merger merger = {0};
        assert_ok(merger_add(&merger, profile, 1));
        assert_int_equal(profile_total(merger.profile, 3), profile_total(profile, 3));
        assert_ok(merger_add(&merger, copy, -1));
        for (size_t type = 0; type < 4; type++)
            assert_near(tally_magnitude(merger.profile, type), 0, 0);
    }
}

static void write_in_plain_formats(const struct profile *profile)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(report_freep) struct report *report = NULL;
    assert_ok(report_of_profile(&(struct report_request){0}, profile, &warnings, &report));
    for (const struct format *format = formats; format->name; format++) {
        if (format->library)
            continue;
        AUTO(freep) char *text = NULL;
        size_t bytes;
        FILE *out = open_memstream(&text, &bytes);
        assert_ok(format->write(report, out));
        fclose(out);
        assert_true(format->is_binary || !memchr(text, '\033', bytes));
    }
}

// Cut anywhere, it is refused or has lost no value. Damaged anywhere, it is refused or usable.
static void check_against_damage(const void *data, size_t bytes, int rounds)
{
    AUTO(profile_freep) struct profile *whole = NULL;
    assert_ok(load(data, bytes, &whole));
    size_t type = whole->types.count - 1;
    for (size_t length = 0; length < bytes; length++) {
        AUTO(profile_freep) struct profile *part = NULL;
        struct error *err = load(data, length, &part);
        if (err)
            assert_fails(err, ERR_FORMAT);
        else
            assert_int_equal(profile_total(part, type), profile_total(whole, type));
    }

    AUTO(freep) uint8_t *copy = xzalloc(bytes);
    for (int round = 0; round < rounds; round++) {
        memcpy(copy, data, bytes);
        for (size_t hits = 1 + random_below(3); hits > 0; hits--)
            copy[random_below(bytes)] =
                random_below(2) ? (uint8_t)random_word() : copy[random_below(bytes)];
        AUTO(profile_freep) struct profile *profile = NULL;
        struct error *err = load(copy, bytes, &profile);
        if (err)
            assert_fails(err, ERR_FORMAT);
        else
            write_in_plain_formats(profile);
    }
}

TEST(pprof_survives_damage)
{
    for (int round = 0; round < 10; round++) {
        AUTO(profile_freep) struct profile *profile = random_profile();
        AUTO(vec_freep) byte_list bytes = {0};
        encode(profile, &bytes);
        check_against_damage(bytes.items, bytes.count, 300);
    }
}

TEST(the_older_formats_survive_damage)
{
    check_against_damage(gperftools_text, strlen(gperftools_text), 1000);
    check_against_damage(jemalloc_text, strlen(jemalloc_text), 1000);
    static const char *const others[] = {
        "main;two words;parse -7\n",
        "heap profile: 1: 9 [1: 9] @ heap/4096\n1: 9 [1: 9] @ "
        "0x11\n#\t0x10\tmain.f+0x8\t/m.go:7\n# runtime.MemStats\n",
        "heap profile: 1: 9 [1: 9] @ heapprofile\n1: 9 [1: 9] @ "
        "0x5010\nMAPPED_LIBRARIES:\nr=/srv\n5000-6000: $r/app (@1000)\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        check_against_damage(others[i], strlen(others[i]), 1000);

    static const uint64_t words[] = {0, 3, 0, 10000, 0, 7, 2, 0x1000, 0x2001, 0, 1, 0};
    AUTO(vec_freep) byte_list cpu = {0};
    VEC_APPEND(&cpu, words, sizeof(words));
    VEC_APPEND(&cpu, MAPS, strlen(MAPS));
    check_against_damage(cpu.items, cpu.count, 1000);
}

TEST(a_slow_leak_outranks_large_noisy_caches)
{
    enum {
        LEAK,
        FILLED_EARLY,
        FULL_ALREADY,
        SATURATING,
        STACKS
    };
    for (int round = 0; round < 200; round++) {
        AUTO(series_freep) struct series *series = xzalloc(sizeof(*series));
        size_t count = 20 + random_below(600);
        for (size_t i = 0; i < count; i++)
            VEC_PUSH(&series->points,
                     {.path = xstrdup(""), .time_ns = (int64_t)(i * 36 * NS_PER_S)});
        series_plan(series, STACKS);

        double full_at = 0.1 + 0.5 * (double)random_below(100) / 100;
        for (size_t key = 0; key < series->keys.count; key++) {
            uint32_t point = series->keys.items[key].point;
            double share = point / (double)(count - 1);
            series_history(series, LEAK)[key] = 1000 * point + (int64_t)random_below(1000);
            series_history(series, FILLED_EARLY)[key] = llround(1e9 * fmin(share / full_at, 1));
            series_history(series, FULL_ALREADY)[key] = 1000000000;
            series_history(series, SATURATING)[key] = llround(-1e9 * expm1(-5 * share));
            for (uint32_t stack = FILLED_EARLY; stack < STACKS; stack++)
                series_history(series, stack)[key] += (int64_t)random_below(20000000);
        }
        series_rank(series);
        assert_int_equal(series->growth.items[0].sample, LEAK);
        assert_near(series->growth.items[0].per_hour, 100000, 5000);
    }
}

RUN_TESTS(CASE(a_profile_that_is_written_and_read_cancels_itself), CASE(pprof_survives_damage),
          CASE(the_older_formats_survive_damage), CASE(a_slow_leak_outranks_large_noisy_caches))
