// Which binary lies at which address in a process. Modules come and go, but a binary stays open
// until the end, so that what was recorded in it can still be named.
#pragma once

#include "base/intern.h"
#include "image/shelf.h"
#include "process/maps.h"

#define MODULES_GATE_MAGIC 0x3170616e73706568 // at the start of a gate's data
#define MODULES_MAX_VDSO_BYTES MIB

struct module {
    uint64_t start, end; // of its code
    uint64_t bias;
    uint64_t dynamic_addr; // how the loader's list knows it; 0 if it has no dynamic section
    bool listed;           // it has been seen in that list
    struct binary *binary;
    bool is_moved; // its code has been copied out of the file, as for huge pages
};

struct modules {
    const struct process *process;
    const struct arch *arch;
    struct shelf *shelf;           // may be NULL
    VEC(struct module) loaded;     // by address
    VEC(struct binary *) binaries; // by index
    struct intern identities;      // of the binaries' files, by index
    struct binary *anonymous;      // stands for all code outside any file, with no bias
    bool has_lost_any;             // a scan has found that a module is no longer there
};

/** What the loader said of an object as it mapped it. */
struct loaded_object {
    uint64_t bias, dynamic_addr;
    const char *path;
    const uint8_t *header; // the first bytes of the file, or zeros
    size_t header_bytes;
};

MUST_CHECK struct error *modules_open(const struct process *process, struct modules **ret);

/** The same, sharing its files with the other processes that use @shelf, unless that is NULL. */
MUST_CHECK struct error *modules_open_on(const struct process *process, struct shelf *shelf,
                                         struct modules **ret);

/** An empty set, for a core. Its process is NULL, and only modules_add() changes it. */
struct modules *modules_new(void);

/** Adds the file @fd, which it takes over, with @bias. If that is -1, or no ELF file, it stands for
 *  the addresses from @start to @end. */
const struct binary *modules_add(struct modules *modules, int fd, const char *path, uint64_t bias,
                                 uint64_t start, uint64_t end);

void modules_close(struct modules *modules);
DEFINE_CLEANUP(struct modules *, modules_close)

/** The module whose code holds @addr, or NULL. The pointer dies at the next change. */
const struct module *modules_find(const struct modules *modules, uint64_t addr);

/** The module that the loader knows by @dynamic_addr, or NULL. */
const struct module *modules_find_object(const struct modules *modules, uint64_t dynamic_addr);

/** Adds what is mapped now. With @replace, it takes the place of all that was known; without, the
 *  known modules stand, as they must while older events are still being read. */
MUST_CHECK struct error *modules_scan(struct modules *modules, bool replace);

/** Adds an object, which may be gone already, in place of whatever was at its address. */
void modules_load(struct modules *modules, const struct loaded_object *object);

/** Takes the loader's whole list, and removes the modules that have left it. */
void modules_keep_listed(struct modules *modules, const uint64_t *dynamic_addrs, size_t count);
