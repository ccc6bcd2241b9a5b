#include "heap/allocators.h"

#include <elf.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define PIECE_BYTES MIB
#define OVERLAP_BYTES 64
#define MAX_SEARCHED_BYTES (256 * MIB)

// The others define __libc_malloc too, so glibc comes last.
static const struct {
    const char *name;
    const char *symbol;  // that only it defines, perhaps after a prefix
    const char *message; // that only it has
} known[] = {
    {"jemalloc", "mallocx", "<jemalloc>: "}, {"mimalloc", "mi_free", "mimalloc: warning: "},
    {"tcmalloc", "tc_malloc", "tcmalloc: "}, {"musl", NULL, NULL},
    {"glibc", "__libc_malloc", NULL},
};

static size_t row_of_symbol(const char *symbol)
{
    size_t row = 0;
    while (row < ARRAY_SIZE(known) &&
           !(known[row].symbol && text_ends_with(symbol, known[row].symbol)))
        row++;
    return row;
}

static bool is_telling(const char *symbol)
{
    return row_of_symbol(symbol) < ARRAY_SIZE(known);
}

const char *allocators_defined_in(const struct binary *binary)
{
    if (strstr(binary->path, "musl"))
        return "musl";
    AUTO(vec_freep) binary_symbols symbols = {0};
    binary_find_symbols(binary, SHT_DYNSYM, STT_FUNC, is_telling, &symbols);
    binary_find_symbols(binary, SHT_SYMTAB, STT_FUNC, is_telling, &symbols);
    size_t row = ARRAY_SIZE(known);
    VEC_FOREACH (symbol, &symbols)
        row = MIN(row, row_of_symbol(symbol->name));
    return row < ARRAY_SIZE(known) ? known[row].name : NULL;
}

const char *allocators_linked_into(const struct binary *program)
{
    GElf_Shdr section;
    if (!binary_find_section(program, ".rodata", &section))
        return NULL;

    uint64_t total = MIN(section.sh_size, MAX_SEARCHED_BYTES);
    AUTO(freep) char *piece = xzalloc(PIECE_BYTES);
    for (uint64_t done = 0; done < total; done += PIECE_BYTES - OVERLAP_BYTES) {
        size_t bytes = MIN(total - done, PIECE_BYTES);
        binary_read(program, section.sh_addr + done, piece, bytes);
        for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
            if (known[i].message &&
                memmem(piece, bytes, known[i].message, strlen(known[i].message)))
                return known[i].name;
        }
    }
    return NULL;
}

const char *allocators_beside_glibc(const struct image *image)
{
    VEC_FOREACH (mapping, &image->maps.list) {
        const char *file = file_base_name(mapping->path);
        for (size_t i = 0; strstr(file, ".so") && i + 1 < ARRAY_SIZE(known); i++) {
            if (strstr(file, known[i].name))
                return known[i].name;
        }
    }
    const struct module *program =
        image->modules ? modules_find(image->modules, image_auxv(image, AT_ENTRY)) : NULL;
    return program ? allocators_linked_into(program->binary) : NULL;
}
