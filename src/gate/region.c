#include "gate/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "image/modules.h"
#include "process/inject.h"

#define MEMFD_NAME "heapsnap-gate"

bool region_is_gate(const struct maps *maps, const struct mapping *mapping, struct gate_region *ret)
{
    if (strcmp(mapping->path, MODULES_GATE_PATH MAPS_DELETED) != 0 ||
        mapping->end - mapping->start != GATE_CODE_BYTES)
        return false;
    const struct mapping *data = maps_find(maps, mapping->end);
    if (!data || !data->writable || data->inode)
        return false;
    uint64_t bytes = data->end - mapping->end;
    *ret = (struct gate_region){mapping->start,
                                bytes < gate_data_bytes(GATE_LARGE) ? GATE_SMALL : GATE_LARGE};
    return bytes >= gate_data_bytes(ret->size);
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

    // Forked children share the file, so each process has a byte of its own to lock.
    struct flock lock = {.l_type = F_WRLCK, .l_start = process->pid, .l_len = 1};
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

struct error *region_fill(int fd, const union gate_code *code)
{
    // The magic number goes last, so that a write cut short leaves the file blank.
    size_t head = sizeof(code->header.magic);
    if (is_blank(fd) && (!file_write_at(fd, head, code->bytes + head, sizeof(code->bytes) - head) ||
                         !file_write_at(fd, 0, code->bytes, head)))
        return error_os(errno, "cannot write the gate");
    return NULL;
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

struct error *region_map(struct pause *pause, uint64_t stub_addr, struct gate_region region)
{
    // Later calls get the address as the first call's result, so that they fail if it did, and
    // never touch a mapping of the program's own.
    enum {
        RESERVE,
        WIPE_ON_FORK,
        CREATE,
        MAP_CODE,
        REQUIRED
    };
    const struct inject_arg start = INJECT_RESULT_OF(RESERVE);
    const struct inject_arg bytes = INJECT_NUMBER(GATE_CODE_BYTES + gate_data_bytes(region.size));
    struct inject_call calls[] = {
        INJECT_CALL(
            mmap, INJECT_NUMBER(region.addr), bytes, INJECT_NUMBER(PROT_READ | PROT_WRITE),
            INJECT_NUMBER(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE),
            INJECT_NUMBER(-1)),
        INJECT_CALL(madvise, start, bytes, INJECT_NUMBER(MADV_WIPEONFORK)),
        INJECT_CALL(memfd_create, INJECT_COPY_OF(MEMFD_NAME), INJECT_NUMBER(MFD_CLOEXEC)),
        INJECT_CALL(mmap, start, INJECT_NUMBER(GATE_CODE_BYTES),
                    INJECT_NUMBER(PROT_READ | PROT_EXEC), INJECT_NUMBER(MAP_PRIVATE | MAP_FIXED),
                    INJECT_RESULT_OF(CREATE)),
        INJECT_CALL(close, INJECT_RESULT_OF(CREATE)),
        INJECT_CALL(madvise, start, bytes, INJECT_NUMBER(MADV_NOHUGEPAGE)),
    };
    TRY(inject_run(pause, stub_addr, calls, ARRAY_SIZE(calls)));

    struct error *err = NULL;
    for (size_t i = 0; i < REQUIRED && !err; i++)
        err = check_result(&calls[i]);
    if (err && calls[RESERVE].result > 0) {
        struct inject_call undo = INJECT_CALL(munmap, INJECT_NUMBER(calls[RESERVE].result), bytes);
        error_free(inject_run(pause, stub_addr, &undo, 1));
    }
    if (err)
        return err;

    bool locked;
    TRY(locks_memory(pause, &locked));
    return locked ? region_wipe(pause, stub_addr, region) : NULL;
}

struct error *region_wipe(struct pause *pause, uint64_t stub_addr, struct gate_region region)
{
    const struct inject_arg start = INJECT_NUMBER(region.addr + GATE_CODE_BYTES);
    const struct inject_arg bytes = INJECT_NUMBER(gate_data_bytes(region.size));
    struct inject_call calls[] = {
        INJECT_CALL(munlock, start, bytes),
        INJECT_CALL(madvise, start, bytes, INJECT_NUMBER(MADV_DONTNEED)),
    };
    bool locked;
    TRY(locks_memory(pause, &locked));
    TRY(inject_run(pause, stub_addr, locked ? calls : calls + 1, locked ? 2 : 1));
    return check_result(&calls[1]);
}
