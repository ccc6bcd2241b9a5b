// Joins a fuzzer to libFuzzer. `FUZZER --seeds FOLDER` writes its seeds and exits.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "bpf/sampling.h"
#include "fuzz.h"

#define WINDOW_BYTES 16

const char *__asan_default_options(void);
int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t max_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t max_bytes);

static const char *seeds_folder;
static char *own_folder;

// No input is large enough to need 128 MiB at once. Our code aborts when it is refused that much,
// which is a finding; libdw asks for as much as a file tells it to, and takes the refusal.
const char *__asan_default_options(void)
{
    return "max_allocation_size_mb=128:allocator_may_return_null=1:quarantine_size_mb=16:"
           "malloc_context_size=8";
}

void fuzz_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

void fuzz_seed(const char *name, const void *data, size_t bytes)
{
    REQUIRE_OK(error_wrap(fuzz_parse(data, bytes), "the seed '%s'", name));
    AUTO(freep) char *path = xasprintf("%s/%s", seeds_folder, name);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    REQUIRE(file_write_at(fd, 0, data, bytes));
}

int fuzz_file(const void *data, size_t bytes)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && file_write_at(fd, 0, data, bytes));
    return fd;
}

const char *fuzz_folder(void)
{
    return own_folder;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    unsetenv("DEBUGINFOD_URLS");
    own_folder = xasprintf("%s.files", (*argv)[0]);
    mkdir(own_folder, 0777);
    if (*argc == 3 && strcmp((*argv)[1], "--seeds") == 0) {
        seeds_folder = (*argv)[2];
        fuzz_make_seeds();
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    AUTO(error_freep) struct error *err = fuzz_parse(data, bytes);
    REQUIRE(!err || *err->message);
    return 0;
}

// An aligned word. Those that are not zero are likelier to mean something.
static uint8_t *pick_word(uint8_t *data, size_t bytes, unsigned seed, uint64_t *draws)
{
    for (int tries = 1;; tries++) {
        uint8_t *word = data + sampling_random(seed, ++*draws) % (bytes / 8) * 8;
        if (tries == 32 || memcmp(word, (uint8_t[8]){0}, 8) != 0)
            return word;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t max_bytes, unsigned seed)
{
    static const uint64_t edges[] = {0, 1ULL << 31, 1ULL << 32, 1ULL << 47, 1ULL << 62, 1ULL << 63};
    uint64_t draws = 1, choice = sampling_random(seed, draws);
    if (!fuzz_keeps_offsets || bytes < WINDOW_BYTES || choice % 16 == 0)
        return LLVMFuzzerMutate(data, bytes, max_bytes);

    uint8_t *to = pick_word(data, bytes, seed, &draws);
    if (choice % 16 < 8) {
        size_t window = MIN(WINDOW_BYTES, (size_t)(data + bytes - to));
        LLVMFuzzerMutate(to, window, window);
        return bytes;
    }

    // Near another word, which makes cycles and overlaps; or near where a number wraps around.
    uint64_t word = edges[(choice >> 8) % ARRAY_SIZE(edges)];
    if (choice % 16 < 13)
        memcpy(&word, pick_word(data, bytes, seed, &draws), sizeof(word));
    word += ((choice >> 16) % 5 - 2) << (choice >> 24) % 13;
    memcpy(to, &word, sizeof(word));
    return bytes;
}
