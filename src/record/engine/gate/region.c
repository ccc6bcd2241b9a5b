#include "record/engine/gate/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/units.h"

#define MEMFD_NAME "heapsnap-gate"
#define PID_BITS 22

// The gate takes at most this part of what is left of the address space, and of the memory.
#define SPACE_PART 16
#define MEMORY_PART 3

bool region_is_gate(const struct mapping *mapping)
{
    return strcmp(mapping->path, MAPS_GATE_PATH MAPS_DELETED) == 0 &&
           mapping->end - mapping->start == GATE_CODE_BYTES;
}

struct gate_region region_at(const struct maps *details, uint64_t addr)
{
    uint64_t start = addr + GATE_CODE_BYTES;
    const struct mapping *data = maps_find(details, start);
    for (enum gate_size size = GATE_SMALL; data && size <= GATE_LARGE; size++) {
        if (data->start == start && data->end == start + gate_data_bytes(size) && data->writable &&
            maps_is_anonymous(data) && data->flags & MAPPING_WIPE_ON_FORK)
            return (struct gate_region){addr, size, true};
    }
    return (struct gate_region){.addr = addr};
}

struct error *region_choose_size(const struct process *process, const struct headroom *room,
                                 enum gate_size *ret)
{
    struct headroom_space space;
    TRY(headroom_find_space(process, &space));
    uint64_t free_bytes = headroom_free_bytes(room);
    bool is_space = space.bytes / SPACE_PART < free_bytes / MEMORY_PART;
    uint64_t share = is_space ? space.bytes / SPACE_PART : free_bytes / MEMORY_PART;

    *ret =
        share >= gate_data_bytes(GATE_LARGE) && !room->cgroups.is_hidden ? GATE_LARGE : GATE_SMALL;
    if (share >= gate_data_bytes(GATE_SMALL))
        return NULL;
    return error_new(ERR_UNSAFE, "%s leaves it only %s, and the gate takes %s",
                     is_space ? space.reason : "its memory limit",
                     units_size((double)(is_space ? space.bytes : free_bytes)).text,
                     units_size((double)gate_data_bytes(GATE_SMALL)).text);
}

// The name proves nothing, and heapsnap is about to write to the file as root.
static bool is_memfd(int fd)
{
    AUTO(closep) int own_fd = memfd_create(MEMFD_NAME, MFD_CLOEXEC);
    struct stat info, own;
    return fstat(fd, &info) == 0 && fstat(own_fd, &own) == 0 && S_ISREG(info.st_mode) &&
           info.st_dev == own.st_dev;
}

struct error *region_check_access(const struct process *process, const struct maps *maps,
                                  uint64_t addr)
{
    const struct mapping *mapping = maps_find(maps, addr);
    AUTO(closep) int fd = mapping ? maps_open_path(process, mapping->start, mapping->end) : -1;
    if (mapping && fd < 0 && errno == EPERM)
        return error_new(ERR_UNSAFE, "opening it takes CAP_CHECKPOINT_RESTORE");
    return NULL;
}

struct error *region_lock(const struct process *process, uint64_t addr, int *ret_fd)
{
    AUTO(closep) int path_fd = maps_open_path(process, addr, addr + GATE_CODE_BYTES);
    if (path_fd >= 0 && !is_memfd(path_fd))
        return error_new(ERR_UNSAFE, "the mapping at 0x%" PRIx64 " is not a gate", addr);

    AUTO(closep) int fd = path_fd < 0 ? -1 : open(file_fd_path(path_fd).text, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return error_os(errno, "cannot open the gate in /proc/%d/map_files", process->pid);

    // Forked children share the file, so each process has a byte of its own to lock. That must be
    // the same for a heapsnap in its container and one outside.
    struct process_status status;
    struct stat space;
    TRY(process_read_status(process, process->pid, &status));
    if (fstatat(process->dir_fd, "ns/pid", &space, 0) != 0)
        return error_os(errno, "cannot find the PID namespace of process %d", process->pid);
    off_t byte = (off_t)(uint32_t)space.st_ino << PID_BITS | (status.inner_pid ?: process->pid);
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) != 0)
        return error_new(ERR_BUSY,
                         "another heapsnap is recording %s (PID %d); stop it, or wait for it",
                         process->name, process->pid);
    *ret_fd = TAKE_FD(fd);
    return NULL;
}

static bool is_blank(int fd)
{
    uint64_t magic;
    return !file_read_at(fd, 0, &magic, sizeof(magic)) || magic == 0;
}

bool region_can_hold(int fd, const union gate_code *code)
{
    union gate_code found;
    return is_blank(fd) || (file_read_at(fd, 0, found.bytes, sizeof(found.bytes)) &&
                            memcmp(found.bytes, code->bytes, sizeof(found.bytes)) == 0);
}

// The instructions that retiring changes lie together, and before the uprobe's.
static struct error *write_uses(const struct process *process, uint64_t addr,
                                const union gate_code *code)
{
    size_t start = code->header.uses[0].offset;
    size_t bytes = code->header.uses[GATE_USES - 1].offset + PATCH_SHORT_JUMP_BYTES - start;
    union gate_code found;
    TRY(process_read(process, addr + start, found.bytes, bytes));
    return memcmp(found.bytes, code->bytes + start, bytes) == 0
               ? NULL
               : process_write(process, addr + start, code->bytes + start, bytes);
}

struct error *region_fill(const struct process *process, uint64_t addr, int fd,
                          const union gate_code *code)
{
    // The magic number goes last, so that a write cut short leaves the file blank.
    size_t head = sizeof(code->header.magic);
    if (is_blank(fd) && (!file_write_at(fd, head, code->bytes + head, sizeof(code->bytes) - head) ||
                         !file_write_at(fd, 0, code->bytes, head)))
        return error_os(errno, "cannot write the gate");
    return write_uses(process, addr, code);
}

static struct error *check_result(const struct inject_call *call)
{
    if (call->result >= 0)
        return NULL;
    return error_new(ERR_UNSAFE, "%s fails in it: %s", call->name, strerror((int)-call->result));
}

// Under mlockall(MCL_FUTURE) the data is locked as it is mapped.
static struct error *locks_memory(const struct pause *pause, bool *ret)
{
    struct process_status status;
    TRY(process_read_status(pause->process, pause->threads.items[0].tid, &status));
    *ret = status.locked_bytes > 0;
    return NULL;
}

struct error *region_map(struct pause *pause, const inject_slots *slots, struct gate_region region,
                         bool is_new)
{
    // Later calls get the address as the first call's result, so that they fail if it did, and
    // never touch a mapping of the program's own.
    enum {
        RESERVE,
        WIPE_ON_FORK,
        NO_HUGE_PAGES, // which fails on a kernel that has none
        CREATE,
        MAP_CODE,
        CLOSE,
        COUNT,
    };
    uint64_t skipped = is_new ? 0 : GATE_CODE_BYTES;
    const struct inject_arg start = INJECT_RESULT_OF(RESERVE);
    const struct inject_arg bytes =
        INJECT_NUMBER(GATE_CODE_BYTES + gate_data_bytes(region.size) - skipped);
    struct inject_call calls[COUNT] = {
        INJECT_CALL(
            mmap, INJECT_NUMBER(region.addr + skipped), bytes,
            INJECT_NUMBER(PROT_READ | PROT_WRITE),
            INJECT_NUMBER(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE),
            INJECT_NUMBER(-1)),
        INJECT_CALL(madvise, start, bytes, INJECT_NUMBER(MADV_WIPEONFORK)),
        INJECT_CALL(madvise, start, bytes, INJECT_NUMBER(MADV_NOHUGEPAGE)),
        INJECT_CALL(memfd_create, INJECT_COPY_OF(MEMFD_NAME), INJECT_NUMBER(MFD_CLOEXEC)),
        INJECT_CALL(mmap, start, INJECT_NUMBER(GATE_CODE_BYTES),
                    INJECT_NUMBER(PROT_READ | PROT_EXEC), INJECT_NUMBER(MAP_PRIVATE | MAP_FIXED),
                    INJECT_RESULT_OF(CREATE)),
        INJECT_CALL(close, INJECT_RESULT_OF(CREATE)),
    };
    struct inject_call undo = INJECT_CALL(munmap, INJECT_NUMBER(region.addr + skipped), bytes);
    TRY(inject_check(pause, slots, &undo));
    TRY(inject_run(pause, slots, calls, is_new ? COUNT : CREATE));

    struct error *err = NULL;
    for (size_t i = 0; i < CLOSE && !err; i++)
        err = i == NO_HUGE_PAGES ? NULL : check_result(&calls[i]);
    err = err ?: region_wipe(pause, slots, region);
    if (err && err->code == ERR_UNSAFE && calls[RESERVE].result > 0)
        error_free(inject_run(pause, slots, &undo, 1));
    return err;
}

// The first of @calls is left for munlock, which only a process that locks memory makes.
static struct error *run_unlocked(struct pause *pause, const inject_slots *slots,
                                  struct gate_region region, struct inject_call *calls,
                                  size_t count, bool is_locked)
{
    calls[0] = INJECT_CALL(munlock, INJECT_NUMBER(region.addr + GATE_CODE_BYTES),
                           INJECT_NUMBER(gate_data_bytes(region.size)));
    return inject_run(pause, slots, calls + !is_locked, count - !is_locked);
}

struct error *region_wipe(struct pause *pause, const inject_slots *slots, struct gate_region region)
{
    uint64_t start = region.addr + GATE_CODE_BYTES, bytes = gate_data_bytes(region.size), magic;
    const struct inject_arg shared = INJECT_NUMBER(start + GATE_FINE_OFFSET);
    const struct inject_arg shared_bytes = INJECT_NUMBER(bytes - GATE_FINE_OFFSET);
    const struct inject_call empty_shared =
        INJECT_CALL(madvise, shared, shared_bytes, INJECT_NUMBER(MADV_REMOVE));
    bool locked;
    TRY(locks_memory(pause, &locked));
    TRY(process_read(pause->process, start, &magic, sizeof(magic)));

    // No thread is in the shared part of a gate without the magic number, so it may be replaced.
    enum {
        UNLOCK,
        EMPTY,
        RENEW,
        NO_HUGE_PAGES,
        NO_DUMP, // or the kernel would allocate all of it for a core
        COUNT,
    };
    struct inject_call calls[COUNT] = {
        [EMPTY] =
            INJECT_CALL(madvise, INJECT_NUMBER(start + GATE_CONTROL_OFFSET),
                        INJECT_NUMBER(bytes - GATE_CONTROL_OFFSET), INJECT_NUMBER(MADV_DONTNEED)),
        magic ? empty_shared
              : INJECT_CALL(mmap, shared, shared_bytes, INJECT_NUMBER(PROT_READ | PROT_WRITE),
                            INJECT_NUMBER(MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED),
                            INJECT_NUMBER(-1)),
        INJECT_CALL(madvise, shared, shared_bytes, INJECT_NUMBER(MADV_NOHUGEPAGE)),
        INJECT_CALL(madvise, shared, shared_bytes, INJECT_NUMBER(MADV_DONTDUMP)),
    };
    TRY(run_unlocked(pause, slots, region, calls, magic ? NO_HUGE_PAGES : COUNT, locked));
    TRY(check_result(&calls[EMPTY]));
    TRY(check_result(&calls[RENEW]));

    TRY(locks_memory(pause, &locked));
    calls[EMPTY] = empty_shared;
    return locked && !magic ? run_unlocked(pause, slots, region, calls, RENEW, true) : NULL;
}

int region_open_shared(const struct process *process, struct gate_region region)
{
    uint64_t start = region.addr + GATE_CODE_BYTES;
    AUTO(closep)
    int path_fd =
        maps_open_path(process, start + GATE_FINE_OFFSET, start + gate_data_bytes(region.size));
    return path_fd >= 0 && is_memfd(path_fd) ? open(file_fd_path(path_fd).text, O_RDWR | O_CLOEXEC)
                                             : -1;
}

bool region_is_in_use(const struct process *process, struct gate_region region)
{
    struct gate_presence presence[1 << GATE_PRESENCE_BITS];
    if (error_failed(
            process_read(process, region.addr + GATE_CODE_BYTES, presence, sizeof(presence))))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(presence); i++) {
        if (presence[i].threads)
            return true;
    }
    return false;
}

struct error *region_unmap_data(struct pause *pause, const inject_slots *slots,
                                struct gate_region region, const union gate_code *code)
{
    union gate_code retired = *code;
    gate_code_retire(&retired);
    TRY(write_uses(pause->process, region.addr, &retired));
    struct inject_call unmap = INJECT_CALL(munmap, INJECT_NUMBER(region.addr + GATE_CODE_BYTES),
                                           INJECT_NUMBER(gate_data_bytes(region.size)));
    TRY(inject_run(pause, slots, &unmap, 1));
    return check_result(&unmap);
}
