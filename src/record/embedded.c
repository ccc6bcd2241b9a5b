#include "record/embedded.h"

#include <string.h>

#define PIECE_BYTES MIB
#define OVERLAP_BYTES 64
#define MAX_SEARCHED_BYTES (256 * MIB)

static const struct {
    const char *name, *message;
} marks[] = {
    {"jemalloc", "<jemalloc>: "},
    {"mimalloc", "mimalloc: warning: "},
    {"tcmalloc", "tcmalloc: "},
};

const char *embedded_allocator(const struct binary *binary)
{
    GElf_Shdr section;
    if (!binary_find_section(binary, ".rodata", &section))
        return NULL;

    uint64_t total = MIN(section.sh_size, MAX_SEARCHED_BYTES);
    AUTO(freep) char *piece = xzalloc(PIECE_BYTES);
    for (uint64_t done = 0; done < total; done += PIECE_BYTES - OVERLAP_BYTES) {
        size_t bytes = MIN(total - done, PIECE_BYTES);
        binary_read(binary, section.sh_addr + done, piece, bytes);
        for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
            if (memmem(piece, bytes, marks[i].message, strlen(marks[i].message)))
                return marks[i].name;
        }
    }
    return NULL;
}
