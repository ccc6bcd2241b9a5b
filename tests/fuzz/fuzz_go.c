// Go's pclntab, goroutines and heap buckets. The input is a program, and also its memory.
#include <fcntl.h>

#include "analysis/threads/threads.h"
#include "base/file.h"
#include "runtime/go/coreheap.h"
#include "sample_elf.h"

#define FUNCTION_BYTES 32
#define ENTRY(index) (ELF_CODE + FUNCTION_BYTES * (index))
#define DATA_ADDR ENTRY(ARRAY_SIZE(functions))
#define ADDR_OF(field) (DATA_ADDR + offsetof(struct data, field))
#define USES(field) offsetof(struct data, field)

struct data {
    uint64_t unused, buckets, cycle, rate, all[3], list[2];
    uint64_t reasons[2][2];
    char reason[24];
    uint64_t bucket[8], counters[16];
    uint64_t goroutine[40], stack[6];
};

enum {
    MAIN,
    GOEXIT,
};

// The runtime's variables are known by the functions that use them.
static const struct {
    const char *name;
    size_t uses[3];
} functions[] = {
    [MAIN] = {"main.main", {0}},
    [GOEXIT] = {"runtime.goexit", {0}},
    {"runtime.mProf_FlushLocked", {USES(buckets)}},
    {"runtime.stkbucket", {USES(buckets)}},
    {"runtime.profilealloc", {USES(rate)}},
    {"runtime.parsedebugvars", {USES(rate)}},
    {"runtime.mProf_Free", {USES(cycle)}},
    {"runtime.mProf_Flush", {USES(cycle)}},
    {"runtime.allgadd", {USES(all[0]), USES(all[1]), USES(all[2])}},
    {"runtime.forEachG", {USES(all[0]), USES(all[1])}},
    {"runtime.goroutineheader", {USES(reasons)}},
    {"runtime.deferreturn", {0}},
};

const bool fuzz_keeps_offsets = true;

struct error *fuzz_parse(const uint8_t *data, size_t bytes)
{
    AUTO(image_closep) struct image *image = image_new();
    int fd = VEC_PUSH(&image->fds, fuzz_file(data, bytes));
    image_add_extent(image, (struct range){ELF_BASE, ELF_BASE + bytes}, fd, 0);
    image->root_fd = VEC_PUSH(&image->fds, open(fuzz_folder(), O_PATH | O_CLOEXEC));
    VEC_APPEND(&image->auxv, ((uint64_t[]){AT_ENTRY, ELF_CODE}), 2);
    image->modules = modules_new();
    modules_add(image->modules, fuzz_file(data, bytes), "/daemon", 0, ELF_BASE, ELF_BASE + bytes);

    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(threads_free) struct threads threads = {0};
    AUTO(error_freep) struct error *err = coreheap_read(image, &profile);
    TRY(threads_find_goroutines(image, &threads));
    if (!err && (!profile->samples.count || !threads.count || threads.cut_count))
        return error_new(ERR_FORMAT, "it has no samples, or no whole stack");
    return TAKE(err);
}

static void add_code(struct sample_elf *elf)
{
    uint8_t code[ARRAY_SIZE(functions)][FUNCTION_BYTES];
    memset(code, 0xc3, sizeof(code));
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        for (size_t n = 0; n < 3 && functions[i].uses[n]; n++) {
            uint32_t distance =
                (uint32_t)(DATA_ADDR + functions[i].uses[n] - ENTRY(i) - 7 * (n + 1));
            uint8_t load[] = {0x48, 0x8b, 0x05}; // mov distance(%rip), %rax
            memcpy(mempcpy(&code[i][7 * n], load, sizeof(load)), &distance, sizeof(distance));
        }
    }
    sample_elf_add(elf, ".text", SHT_PROGBITS, code, sizeof(code));
}

// Go's hash of a stack and a size.
static uint64_t bucket_hash(const uint64_t *bucket)
{
    uint64_t hash = 0, words[] = {bucket[6], bucket[7], bucket[4]};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        hash = (hash + words[i]) * 1025;
        hash ^= hash >> 6;
    }
    return hash * 9 ^ hash * 9 >> 11;
}

static void add_data(struct sample_elf *elf)
{
    struct data data = {
        .buckets = ADDR_OF(bucket),
        .rate = 512 * KIB,
        .all = {ADDR_OF(list), 1, 2},
        .list = {ADDR_OF(goroutine)},
        .reasons = {{0}, {ADDR_OF(reason), strlen("GC assist marking")}},
        .reason = "GC assist marking",
        .bucket = {0, 0, 1, 0, 64, 2, ENTRY(MAIN) + 5, ENTRY(GOEXIT) + 1},
        .counters = {3, 1, 3 * 64, 64},
        .goroutine = {ADDR_OF(stack), ADDR_OF(stack[5]), [7] = ADDR_OF(stack), ENTRY(MAIN) + 5,
                      ADDR_OF(goroutine), [18] = 4,
                      2, [22] = 1, [37] = ENTRY(MAIN) + 20, [39] = ENTRY(MAIN)},
        .stack = {0, ENTRY(GOEXIT) + 1},
    };
    data.bucket[3] = bucket_hash(data.bucket);
    sample_elf_add(elf, ".data", SHT_PROGBITS, &data, sizeof(data));
}

// Every function has 8 bytes of frame and the same inlined call in its first half.
static void add_table(struct sample_elf *elf, unsigned release)
{
    struct table {
        uint64_t header[9];
        char names[256], files[8];
        uint32_t units[1], tree[5];
        uint8_t values[16];
        uint32_t index[ARRAY_SIZE(functions) + 1][2], records[ARRAY_SIZE(functions)][18];
    } table = {
        .header = {(release < 20 ? 0xfffffff0 : 0xfffffff1) | 0x0801ULL << 48,
                   ARRAY_SIZE(functions), 1, ELF_CODE, offsetof(struct table, names),
                   offsetof(struct table, units), offsetof(struct table, files),
                   offsetof(struct table, values), offsetof(struct table, index)},
        .names = "\0main.inlined",
        .files = "main.go",
        .values = {[1] = 18, FUNCTION_BYTES, [4] = 2, FUNCTION_BYTES, [7] = 2, FUNCTION_BYTES / 2},
    };
    table.tree[release < 20 ? 3 : 1] = 1;
    table.tree[release < 20 ? 4 : 2] = FUNCTION_BYTES - 1;

    char *name = table.names + sizeof("\0main.inlined");
    for (uint32_t i = 0; i < ARRAY_SIZE(functions); i++) {
        uint32_t head[] = {0, (uint32_t)(name - table.names), 0, 0, 1, 4, 1, 3};
        uint32_t kind = i + 1 == ARRAY_SIZE(functions) ? 21 : 0;
        uint32_t tail[] = {kind | (i == GOEXIT) << 8 | 4 << 24, 0, 0, 7};
        memcpy(table.records[i], head, sizeof(head));
        memcpy(table.records[i] + (release < 20 ? 9 : 10), tail, sizeof(tail));
        table.index[i][1] = (uint32_t)((char *)table.records[i] - (char *)table.index);
        table.index[i + 1][0] = (i + 1) * FUNCTION_BYTES;
        name = stpcpy(name, functions[i].name) + 1;
    }

    uint64_t addr = sample_elf_add(elf, ".gopclntab", SHT_PROGBITS, &table, sizeof(table))->sh_addr;
    uint64_t module[44] = {addr, addr + offsetof(struct table, names), [22] = ELF_CODE};
    module[release < 20 ? 38 : 40] = addr + offsetof(struct table, tree);
    sample_elf_add(elf, ".noptrdata", SHT_PROGBITS, module, sizeof(module));
}

void fuzz_make_seeds(void)
{
    for (unsigned release = 19; release <= 20; release++) {
        char info[48] = "\xff Go buildinf:\10\2";
        snprintf(info + 32, sizeof(info) - 32, "\6go1.%u", release);
        struct sample_elf elf = {0};
        add_code(&elf);
        add_data(&elf);
        add_table(&elf, release);
        sample_elf_add(&elf, ".go.buildinfo", SHT_PROGBITS, info, sizeof(info));

        AUTO(vec_freep) byte_list seed = {0};
        sample_elf_finish(&elf, &seed);
        fuzz_seed(info + 33, seed.items, seed.count);
    }
}
