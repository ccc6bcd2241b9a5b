// Makes the small programs that seeds start from. A byte's address is ELF_BASE plus its offset.
#pragma once

#include <elf.h>

#include "fuzz.h"

#define ELF_BASE 0x400000ULL
#define ELF_CODE (ELF_BASE + 0x100) // just behind the headers

/** Start it as all zeros. Sections are numbered from 1, and the first is the code. */
struct sample_elf {
    byte_list file, names;
    VEC(Elf64_Shdr) sections;
};

/** The address that the next section will have. */
static inline uint64_t sample_elf_next(const struct sample_elf *elf)
{
    return MAX(ELF_BASE + ALIGN_UP(elf->file.count, 8), ELF_CODE);
}

/** The header that it returns may be changed, until the next call. */
static inline Elf64_Shdr *sample_elf_add(struct sample_elf *elf, const char *name, uint32_t type,
                                         const void *data, size_t bytes)
{
    if (!elf->sections.count) {
        VEC_PUSH(&elf->sections, {0});
        VEC_APPEND(&elf->names, "\0.shstrtab", sizeof("\0.shstrtab"));
    }
    uint64_t addr = sample_elf_next(elf);
    while (elf->file.count < addr - ELF_BASE)
        VEC_PUSH(&elf->file, 0);
    VEC_PUSH(&elf->sections, {(uint32_t)elf->names.count, type, SHF_ALLOC, addr, addr - ELF_BASE,
                              bytes, .sh_addralign = 1});
    VEC_APPEND(&elf->file, data, bytes);
    if (*name)
        VEC_APPEND(&elf->names, name, strlen(name) + 1);
    return &elf->sections.items[elf->sections.count - 1];
}

/** Appends the file to @out, and frees @elf. All that follows the code is writable. */
static inline void sample_elf_finish(struct sample_elf *elf, byte_list *out)
{
    sample_elf_add(elf, "", SHT_STRTAB, elf->names.items, elf->names.count)->sh_name = 1;
    while (elf->file.count % 8)
        VEC_PUSH(&elf->file, 0);
    uint64_t split = elf->sections.items[2].sh_offset, rest = elf->file.count - split;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
    } head = {
        {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_EXEC,
         .e_machine = EM_X86_64,
         .e_version = EV_CURRENT,
         .e_entry = ELF_CODE,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_shoff = elf->file.count,
         .e_ehsize = sizeof(Elf64_Ehdr),
         .e_phentsize = sizeof(Elf64_Phdr),
         .e_phnum = 2,
         .e_shentsize = sizeof(Elf64_Shdr),
         .e_shnum = (uint16_t)elf->sections.count,
         .e_shstrndx = (uint16_t)(elf->sections.count - 1)},
        {{PT_LOAD, PF_R | PF_X, 0, ELF_BASE, 0, split, split, 8},
         {PT_LOAD, PF_R | PF_W, split, ELF_BASE + split, 0, rest, rest, 8}},
    };
    memcpy(elf->file.items, &head, sizeof(head));
    VEC_APPEND(out, elf->file.items, elf->file.count);
    VEC_APPEND(out, elf->sections.items, elf->sections.count * sizeof(Elf64_Shdr));
    free(elf->file.items);
    free(elf->names.items);
    free(elf->sections.items);
}
