// Every function of several system libraries is moved rightly or refused, as objdump judges it.
#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/patch.h"
#include "base/file.h"
#include "base/intmap.h"
#include "base/text.h"
#include "image/binary.h"
#include "record/allocator/entrypoints.h"

#define COPY_ADDR 0x10000000
#define SLOT_BYTES 112 // the 96 that a gate allows, and enough for objdump to fall into step again

struct listing {
    struct intmap texts;   // by address
    struct intmap targets; // of jumps and calls
};

struct line {
    char text[112];
};

// Leaves out what differs between equal instructions at two addresses: the symbol, the distance
// from rip (its sum follows as a comment), and how numbers are spelt.
static struct line tidy(const char *raw)
{
    struct line line = {0};
    size_t length = 0;
    for (const char *at = raw; *at && !strchr("<\n", *at) && length + 1 < sizeof(line.text); at++) {
        size_t number = strspn(at, "-x0123456789abcdef");
        if ((*at == '0' || *at == '-') && text_starts_with(at + number, "(%rip)"))
            at += number;
        if (text_starts_with(at, "0x"))
            at += 2;
        if (*at != ' ')
            line.text[length++] = *at;
    }
    return line;
}

static void disassemble(const char *arguments, struct listing *ret)
{
    *ret = (struct listing){INTMAP_OF(struct line), INTMAP_OF(char)};
    AUTO(freep) char *command = xasprintf("objdump -w --no-show-raw-insn %s", arguments);
    FILE *in = popen(command, "r"); // NOLINT(cert-env33-c): the command is our own
    for (char raw[4096], *rest; fgets(raw, sizeof(raw), in);) {
        uint64_t addr = strtoull(raw, &rest, 16);
        if (!addr || !text_starts_with(rest, ":\t"))
            continue;
        rest += 2;
        *(struct line *)intmap_insert(&ret->texts, addr, NULL) = tidy(rest);
        uint64_t target = strtoull(rest + strcspn(rest, " "), NULL, 16);
        if (target && (*rest == 'j' || text_starts_with(rest, "call")))
            intmap_insert(&ret->targets, target, NULL);
    }
    assert_int_equal(pclose(in), 0);
}

static void listing_free(struct listing *listing)
{
    intmap_clear(&listing->texts);
    intmap_clear(&listing->targets);
}

static const char *text_at(const struct listing *listing, uint64_t addr)
{
    const struct line *line = intmap_find(&listing->texts, addr);
    assert_non_null(line);
    return line->text;
}

static uint64_t next_after(const struct listing *listing, uint64_t addr)
{
    while (!intmap_find(&listing->texts, ++addr))
        ;
    return addr;
}

static void assert_jumps(const struct listing *copy, uint64_t addr, const char *target)
{
    assert_true(text_starts_with(text_at(copy, addr), "jmp"));
    assert_string_equal(text_at(copy, addr) + strlen("jmp"), target);
}

static void check_patch(const struct patch *patch, const struct listing *original,
                        const struct listing *copy, const uint8_t *copy_bytes)
{
    uint64_t from = patch->insns[0].addr, to = patch->moved_to[0];
    for (uint64_t addr = from + 1; addr < patch->end; addr++)
        assert_null(intmap_find(&original->targets, addr));

    // An island lies in what objdump takes for a NOP or for padding, and no jump leads into it.
    uint64_t holder = patch->island;
    while (holder && !intmap_find(&original->texts, holder))
        holder--;
    assert_true(!holder || strstr(text_at(original, holder), "nop") ||
                strcmp(text_at(original, holder), "int3") == 0);
    for (uint64_t addr = patch->island; addr && addr < patch->island + ISLAND_BYTES; addr++)
        assert_null(intmap_find(&original->targets, addr));

    for (; from < patch->end; from = next_after(original, from), to = next_after(copy, to)) {
        const char *text = text_at(original, from);
        if (from > patch->site)
            assert_int_equal(patch_redirect(patch, from), to);
        if (!text_starts_with(text, "call")) {
            assert_string_equal(text_at(copy, to), text);
            continue;
        }
        assert_true(text_starts_with(text_at(copy, to), "push(%rip)#"));
        uint64_t pushed_addr = strtoull(strchr(text_at(copy, to), '#') + 1, NULL, 16);
        assert_memory_equal(copy_bytes + (pushed_addr - COPY_ADDR), &patch->end, sizeof(uint64_t));
        assert_jumps(copy, next_after(copy, to), text + strlen("call"));
        assert_int_equal(next_after(original, from), patch->end);
        return;
    }
    assert_int_equal(from, patch->end);
    AUTO(freep) char *end = xasprintf("%lx", patch->end);
    assert_jumps(copy, to, end);
}

static bool is_any(const char *name __attribute__((unused)))
{
    return true;
}

static char *find_library(const char *name)
{
    AUTO(freep) char *command = xasprintf("cc -print-file-name=%s", name);
    FILE *in = popen(command, "r"); // NOLINT(cert-env33-c): the command is our own
    char path[4096] = "";
    assert_non_null(fgets(path, sizeof(path), in));
    assert_int_equal(pclose(in), 0);
    return xstrndup(path, strcspn(path, "\n"));
}

static void check_library(const char *name)
{
    AUTO(freep) char *path = find_library(name);
    AUTO(binary_closep) struct binary *binary = binary_open(open(path, O_RDONLY), path);
    AUTO(vec_freep) binary_symbols symbols = {0};
    binary_find_symbols(binary, SHT_DYNSYM, STT_FUNC, is_any, &symbols);
    assert_true(symbols.count > 20);

    const struct machine_code *code = binary_code(binary, symbols.items[0].addr, 0);
    AUTO(vec_freep) flow_jumps far_jumps = {0};
    flow_find_far_jumps(code, code->addr, code->addr + code->size, &far_jumps);

    AUTO(vec_freep) VEC(struct patch) patches = {0};
    AUTO(freep) uint8_t *bytes = xcalloc(symbols.count, SLOT_BYTES);
    memset(bytes, BREAKPOINT_BYTE, symbols.count * SLOT_BYTES);
    VEC_FOREACH (symbol, &symbols) {
        struct code_function function = {code, symbol->addr, symbol->size, 2};
        struct patch patch;
        size_t offset = patches.count * SLOT_BYTES;
        if (!error_failed(patch_plan(&function, flow_first_landing(&function, &far_jumps),
                                     &(address_list){0}, &patch)) &&
            !error_failed(patch_relocate(&patch, COPY_ADDR + offset, bytes + offset, 96)))
            VEC_PUSH(&patches, patch);
        else
            continue;
        if (entrypoint_is_known(symbol->name) && patch_covers_several(&patch))
            fail_msg("the jump in %s of %s replaces several instructions", symbol->name, name);
    }
    print_message("# %s: %zu of %zu moved\n", name, patches.count, symbols.count);
    assert_true(patches.count > symbols.count * 3 / 4);

    AUTO(closep) int fd = memfd_create("copy", 0);
    assert_true(file_write_at(fd, 0, bytes, patches.count * SLOT_BYTES));
    AUTO(freep) char *of_library = xasprintf("-d '%s'", path);
    AUTO(freep)
    char *of_copy = xasprintf("-D -b binary -m i386:x86-64 --adjust-vma=%d %s", COPY_ADDR,
                              file_fd_path(fd).text);
    AUTO(listing_free) struct listing original;
    AUTO(listing_free) struct listing copy;
    disassemble(of_library, &original);
    disassemble(of_copy, &copy);
    VEC_FOREACH (patch, &patches)
        check_patch(patch, &original, &copy, bytes);
}

TEST(c_libraries)
{
    check_library("libc.so.6");
    check_library("libm.so.6");
}

TEST(the_cxx_library)
{
    check_library("libstdc++.so.6");
}

TEST(allocators)
{
    check_library("libjemalloc.so.2");
    check_library("libtcmalloc_minimal.so.4");
    check_library("libmimalloc.so.2");
}

RUN_TESTS(CASE(c_libraries), CASE(the_cxx_library), CASE(allocators))
