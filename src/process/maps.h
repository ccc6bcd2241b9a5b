// The mappings of a process, from /proc/PID/maps or, with their details, from smaps.
#pragma once

#include <stdio.h>

#include "base/vec.h"
#include "process/process.h"

#define MAPS_DELETED " (deleted)" // ends the path of a file that has been unlinked
#define MAPS_GATE_PATH "/memfd:heapsnap-gate"

enum mapping_flag {
    MAPPING_DONT_DUMP = 1 << 0,
    MAPPING_DONT_FORK = 1 << 1,
    MAPPING_WIPE_ON_FORK = 1 << 2,
    MAPPING_DEVICE = 1 << 3,
    MAPPING_HUGETLB = 1 << 4,
    MAPPING_USERFAULT = 1 << 5,
    MAPPING_GATE_DATA = 1 << 6, // its private and its shared part, which are listed as the first
};

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    uint64_t device, inode; // inode is 0 without a file
    bool readable, writable, executable, shared;
    const char *path; // as the kernel prints it; may be empty, or a name such as [stack]

    // The details.
    unsigned flags;
    uint64_t rss_bytes, anonymous_bytes, swap_bytes;
    uint64_t huge_bytes;  // in transparent huge pages; a core does not say
    uint64_t known_bytes; // in an image: how much of it, from the start, is there
};

struct maps {
    VEC(struct mapping) list; // by address
    char *text;               // backs the paths
};

/** Replaces the contents of @maps, which start as all zeros. */
MUST_CHECK struct error *maps_read(const struct process *process, struct maps *maps);

/** The same with the details, for which the kernel walks every page table: 10 ms a GiB. */
MUST_CHECK struct error *maps_read_details(const struct process *process, struct maps *maps);

/** The same from @text, which it takes over. Fails with ERR_FORMAT. */
MUST_CHECK struct error *maps_parse(char *text, struct maps *maps);

/** Writes @mapping, with its details, as maps_parse() reads it. */
void maps_print(FILE *out, const struct mapping *mapping);

/** The path of @mapping's file, unescaped and without " (deleted)". The caller frees it. */
char *maps_file_path(const struct mapping *mapping);

/** Whether it is plain memory: private, and of no file. */
static inline bool maps_is_anonymous(const struct mapping *mapping)
{
    return !mapping->inode && !mapping->shared;
}

void maps_free(struct maps *maps);

/** The mapping that holds @addr, or NULL. */
const struct mapping *maps_find(const struct maps *maps, uint64_t addr);

/** Whether all from @start to @end is mapped. */
bool maps_cover(const struct maps *maps, uint64_t start, uint64_t end);

/** Opens for reading the very file that is mapped, even if deleted or replaced since.
 *  Returns -1 on failure. */
int maps_open_file(const struct process *process, const struct mapping *mapping);

/** An O_PATH descriptor of the file that is mapped from @start to @end, or -1. */
int maps_open_path(const struct process *process, uint64_t start, uint64_t end);
