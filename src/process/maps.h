// The mappings of a process, from /proc/PID/maps.
#pragma once

#include "base/vec.h"
#include "process/process.h"

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    uint64_t device, inode; // inode is 0 without a file
    bool writable, executable;
    const char *path; // as the kernel prints it; may be empty, or a name such as [stack]
};

struct maps {
    VEC(struct mapping) list; // by address
    char *text;               // backs the paths
};

/** Replaces the contents of @maps, which start as all zeros. */
MUST_CHECK struct error *maps_read(const struct process *process, struct maps *maps);

/** The same from @text, which it takes over. Fails with ERR_FORMAT. */
MUST_CHECK struct error *maps_parse(char *text, struct maps *maps);

void maps_free(struct maps *maps);

/** The mapping that holds @addr, or NULL. */
const struct mapping *maps_find(const struct maps *maps, uint64_t addr);

/** Opens for reading the very file that is mapped, even if deleted or replaced since.
 *  Returns -1 on failure. */
int maps_open_file(const struct process *process, const struct mapping *mapping);

/** An O_PATH descriptor of the file that is mapped from @start to @end, or -1. */
int maps_open_path(const struct process *process, uint64_t start, uint64_t end);
