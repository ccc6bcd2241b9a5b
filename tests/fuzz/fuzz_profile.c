// Profiles of pprof, gperftools and jemalloc, from their bytes to each format that we write.
#include "base/file.h"
#include "base/stream/infile.h"
#include "format/format.h"
#include "format/pprof.h"
#include "format/read/build.h"
#include "format/read/load.h"
#include "fuzz.h"

#define MAPS                                                       \
    "400000-402000 r-xp 00000000 08:01 12 /srv/daemon (deleted)\n" \
    "7f0000-7f2000 r-xp 00001000 08:01 13 /lib/libjemalloc.so.2\n" \
    "7ff000-800000 rw-p 00000000 00:00 0 [stack]\n"

const bool fuzz_keeps_offsets = false;

static void write_report(const struct profile *profile, const char *name, enum report_view view)
{
    const struct format *format = format_named(name);
    struct report_request request = {.view = view, .top = REPORT_TOP_DEFAULT};
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(report_freep) struct report *report = NULL;
    REQUIRE_OK(format_prepare(format, &request));
    REQUIRE_OK(report_of_profile(&request, profile, &warnings, &report));
    REQUIRE(profile_total(report->profile, 0) == profile_total(profile, 0));

    FILE *out = fopen("/dev/null", "we");
    REQUIRE_OK(format->write(report, out));
    fclose(out);
}

struct error *fuzz_parse(const uint8_t *data, size_t bytes)
{
    static const char *const names[] = {"text", "html",   "csv",       "json",
                                        "dot",  "folded", "callgrind", "pprof"};
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(namer_closep) struct namer *namer = NULL;
    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(vec_freep) byte_list copy = {0};
    VEC_APPEND(&copy, data, bytes);
    REQUIRE_OK(namer_open(fuzz_folder(), NULL, &warnings, &namer));
    TRY(load_bytes(&copy, 1, namer, &profile, NULL));

    write_report(profile, "text", VIEW_STACKS);
    write_report(profile, names[bytes % ARRAY_SIZE(names)], VIEW_DEFAULT);
    return NULL;
}

static void seed_text(const char *name, const char *text)
{
    fuzz_seed(name, text, strlen(text));
}

static void seed_cpu(void)
{
    static const uint64_t words[] = {0, 3, 0, 10000, 0, 7, 2, 0x400100, 0x400200, 0, 1, 0};
    AUTO(vec_freep) byte_list file = {0};
    VEC_APPEND(&file, words, sizeof(words));
    VEC_APPEND(&file, MAPS, strlen(MAPS));
    fuzz_seed("cpu", file.items, file.count);
}

static struct profile *sample_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_heap_types(profile);
    profile->rss_bytes = profile->run_ns = profile->time_ns = profile->duration_ns = 1000000;
    VEC_PUSH(&profile->mappings, {0x400000, 0x402000, 0, profile_intern(profile, "/srv/daemon"),
                                  profile_intern(profile, "ab12"), true});
    VEC_PUSH(&profile->comments, profile_intern(profile, PROFILE_PROCESS_COMMENT "daemon"));
    profile_add_location(profile, 0, 0x400100);
    profile_add_line(profile, "", "_ZN5Cache3addEi", "cache.cc", 7);
    profile_add_line(profile, "main", "main", "main.c", 9);
    profile_add_location(profile, 0, 0x400200);

    for (uint32_t i = 0; i < 2; i++) {
        profile_add_sample(profile, (int64_t[]){4, 1LL << 56, 2, 100});
        profile_add_frame(profile, i);
        profile_add_frame(profile, 1);
        profile_add_label(
            profile, (struct profile_label){.key = profile_intern(profile, "bytes"), .number = 50});
    }
    return profile;
}

static void seed_pprof(void)
{
    AUTO(profile_freep) struct profile *profile = sample_profile();
    uint8_t drop_frames[] = {7 << 3, (uint8_t)profile_intern(profile, "Cache::.*|(__)?[mc]alloc")};
    AUTO(vec_freep) byte_list packed = {0};
    REQUIRE_OK(pprof_encode(profile, &packed));

    AUTO(closep) int fd = fuzz_file(packed.items, packed.count);
    AUTO(infile_closep) struct infile *file = NULL;
    uint8_t plain[MIN_PAGE_BYTES];
    size_t bytes;
    REQUIRE_OK(infile_open(file_fd_path(fd).text, true, &file));
    REQUIRE_OK(infile_read(file, plain, sizeof(plain) - sizeof(drop_frames), &bytes));
    fuzz_seed("pprof", plain, bytes);
    memcpy(plain + bytes, drop_frames, sizeof(drop_frames));
    fuzz_seed("pprof-drop", plain, bytes + sizeof(drop_frames));
}

void fuzz_make_seeds(void)
{
    seed_text("gperftools", "heap profile: 3: 600 [4: 800] @ heapprofile\n"
                            "3: 600 [4: 800] @ 0x7f0100 0x400100 0x400200\n"
                            "\nMAPPED_LIBRARIES:\n" MAPS);
    seed_text("tcmalloc", "\xef\xbb\xbfheap profile: 3: 600 [3: 600] @ heap_v2/524288\r\n"
                          "3: 600 [3: 600] @ 0x400100\r\n"
                          "--- Memory map: ---\r\nbuild=/srv\r\n" MAPS);
    seed_text("jemalloc", "heap_v2/524288\n  t*: 3: 600 [0: 0]\n"
                          "@ 0x7f0100 0x400100\n  t*: 3: 600 [0: 0]\n  t1: 3: 600 [0: 0]\n"
                          "\nMAPPED_LIBRARIES:\n" MAPS);
    seed_text("brief", "heap profile: 1: 9 [1: 9] @ heap/4096\n1: 9 [1: 9] @ 0x5010\n"
                       "MAPPED_LIBRARIES:\nroot=/srv\n 5000-6000: $root/app (@1000) ab12");
    seed_text("go", "heap profile: 1: 9 [1: 9] @ heap/4096\n1: 9 [1: 9] @ 0x11\n"
                    "#\t0x10\tmain.f+0x8\t/m.go:7\n\n# runtime.MemStats\n");
    seed_text("folded", "main;parse 300\nmain;two words -7.5");
    seed_cpu();
    seed_pprof();
}
