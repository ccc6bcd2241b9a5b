#include "image/modules.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/page.h"
#include "base/range.h"
#include "base/text.h"

// Takes over @fd. A file that is open already is not opened twice.
static struct binary *adopt(struct modules *modules, int fd, const char *path)
{
    AUTO(closep) int owned = fd;
    struct stat info = {0};
    bool is_file = fd >= 0 && fstat(fd, &info) == 0 && strcmp(path, "[vdso]") != 0;
    uint64_t identity[] = {info.st_dev, info.st_ino, (uint64_t)info.st_size,
                           (uint64_t)info.st_mtim.tv_sec, (uint64_t)info.st_mtim.tv_nsec};
    uint32_t index = is_file ? intern_add(&modules->identities, identity, sizeof(identity))
                             : intern_add(&modules->identities, path, strlen(path));
    if (index == modules->binaries.count) {
        AUTO(freep) char *plain_path = text_copy_without(path, MAPS_DELETED);
        struct binary *binary =
            is_file && modules->shelf && !text_starts_with(path, MAPS_GATE_PATH)
                ? shelf_open(modules->shelf, identity, sizeof(identity), TAKE_FD(owned), plain_path)
                : binary_open(TAKE_FD(owned), plain_path);
        VEC_PUSH(&modules->binaries, binary)->index = index;
    }
    return modules->binaries.items[index];
}

static struct module place(struct binary *binary, uint64_t bias)
{
    const GElf_Phdr *dynamic = binary_segment(binary, PT_DYNAMIC);
    return (struct module){
        .start = bias + binary->code_start,
        .end = bias + binary->code_end,
        .bias = bias,
        .dynamic_addr = dynamic ? bias + dynamic->p_vaddr : 0,
        .binary = binary,
    };
}

// A binary that cannot be read is known by its name and by offsets in the file.
static struct module place_unread(struct binary *binary, uint64_t start, uint64_t end,
                                  uint64_t file_offset)
{
    return (struct module){start, end, start - file_offset, 0, false, binary, false};
}

static int compare_modules(const void *a, const void *b)
{
    return COMPARE(((const struct module *)a)->start, ((const struct module *)b)->start);
}

static void insert(struct modules *modules, struct module module)
{
    if (module.start >= module.end)
        return;
    size_t kept = 0;
    VEC_FOREACH (other, &modules->loaded) {
        if (other->end <= module.start || other->start >= module.end)
            modules->loaded.items[kept++] = *other;
    }
    modules->loaded.count = kept;
    if (!module.binary->first_bias)
        module.binary->first_bias = module.bias;
    VEC_PUSH(&modules->loaded, module);
    VEC_SORT(&modules->loaded, compare_modules);
}

static int copy_vdso(const struct process *process, const struct mapping *mapping)
{
    size_t bytes = MIN(mapping->end - mapping->start, MODULES_MAX_VDSO_BYTES);
    AUTO(freep) void *image = xzalloc(bytes);
    AUTO(closep) int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (error_failed(process_read(process, mapping->start, image, bytes)) ||
        !file_write_at(fd, 0, image, bytes))
        return -1;
    return TAKE_FD(fd);
}

static struct module module_of(struct modules *modules, const struct mapping *mapping)
{
    int fd = mapping->inode ? maps_open_file(modules->process, mapping)
                            : copy_vdso(modules->process, mapping);
    AUTO(freep) char *path = maps_file_path(mapping);
    struct binary *binary = adopt(modules, fd, path);
    VEC_FOREACH (segment, &binary->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            mapping->file_offset + (mapping->end - mapping->start) > segment->p_offset &&
            mapping->file_offset < segment->p_offset + segment->p_filesz)
            return place(binary, mapping->start - mapping->file_offset + segment->p_offset -
                                     segment->p_vaddr);
    }
    return place_unread(binary, mapping->start, mapping->end, mapping->file_offset);
}

// Code that was moved to other memory at the same address still has the rest of its file beside it.
static bool add_moved(struct modules *modules, const struct mapping *code,
                      const struct mapping *neighbour)
{
    if (!neighbour || !neighbour->inode || neighbour->shared || neighbour->executable)
        return false;
    AUTO(freep) char *path = maps_file_path(neighbour);
    AUTO(binary_closep)
    struct binary *file = binary_open(maps_open_file(modules->process, neighbour), path);
    VEC_FOREACH (segment, &file->segments) {
        uint64_t bias = neighbour->start - ALIGN_DOWN(segment->p_vaddr, page_bytes());
        if (segment->p_type == PT_LOAD &&
            neighbour->file_offset == ALIGN_DOWN(segment->p_offset, page_bytes()) &&
            code->start < bias + file->code_end && code->end > bias + file->code_start) {
            struct module module = place(adopt(modules, TAKE_FD(file->fd), path), bias);
            module.is_moved = true;
            insert(modules, module);
            return true;
        }
    }
    return false;
}

static bool is_of_no_file(const struct mapping *mapping)
{
    return !*mapping->path || text_starts_with(mapping->path, "[anon:") ||
           text_starts_with(mapping->path, "/anon_hugepage") || mapping->flags & MAPPING_HUGETLB;
}

struct error *modules_scan(struct modules *modules, bool replace)
{
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_read(modules->process, &maps));
    AUTO(vec_freep) __typeof__(modules->loaded) before = {0};
    if (replace)
        before = TAKE_LEAVING(modules->loaded, before);

    VEC_FOREACH (mapping, &maps.list) {
        struct module *known = (struct module *)(modules_find(modules, mapping->start)
                                                     ?: modules_find(modules, mapping->end - 1));
        if (!mapping->executable)
            continue;
        if (known)
            known->is_moved |= is_of_no_file(mapping);
        else if (is_of_no_file(mapping) &&
                 !add_moved(modules, mapping, maps_find(&maps, mapping->start - 1)))
            add_moved(modules, mapping,
                      mapping + 1 < maps.list.items + maps.list.count ? mapping + 1 : NULL);
        else if (!is_of_no_file(mapping) &&
                 (mapping->inode || strcmp(mapping->path, "[vdso]") == 0))
            insert(modules, module_of(modules, mapping));
    }
    VEC_FOREACH (module, &before) {
        const struct module *now = modules_find(modules, module->start);
        modules->has_lost_any |= maps.list.count && (!now || now->binary != module->binary);
    }
    return NULL;
}

// Takes over @fd, and adds the module if that is the file that the loader mapped.
static bool load_if_same(struct modules *modules, const struct loaded_object *object, int fd,
                         const char *path)
{
    AUTO(closep) int owned = fd;
    AUTO(freep) uint8_t *header = xzalloc(object->header_bytes);
    if (!file_read_at(fd, 0, header, object->header_bytes))
        return false;
    if (memcmp(object->header, ELFMAG, SELFMAG) == 0 &&
        memcmp(object->header, header, object->header_bytes) != 0)
        return false;

    struct module module = place(adopt(modules, TAKE_FD(owned), path), object->bias);
    if (module.dynamic_addr != object->dynamic_addr)
        return false;
    insert(modules, module);
    return true;
}

void modules_load(struct modules *modules, const struct loaded_object *object)
{
    const struct process *process = modules->process;
    AUTO(maps_free) struct maps maps = {0};
    const struct mapping *mapping =
        error_failed(maps_read(process, &maps)) ? NULL : maps_find(&maps, object->dynamic_addr);

    // The mapping is the better witness, unless there is no header to tell it from a successor.
    bool has_header = memcmp(object->header, ELFMAG, SELFMAG) == 0;
    if (has_header && mapping &&
        load_if_same(modules, object, maps_open_file(process, mapping), mapping->path))
        return;
    if (load_if_same(modules, object, process_open_file(process, object->path), object->path))
        return;
    if (mapping && load_if_same(modules, object, maps_open_file(process, mapping), mapping->path))
        return;

    // Code lies before the dynamic section.
    struct module module =
        place_unread(adopt(modules, -1, object->path), object->bias, object->dynamic_addr, 0);
    module.dynamic_addr = object->dynamic_addr;
    if (object->bias && object->dynamic_addr)
        insert(modules, module);
}

void modules_keep_listed(struct modules *modules, const uint64_t *dynamic_addrs, size_t count)
{
    size_t kept = 0;
    VEC_FOREACH (module, &modules->loaded) {
        bool listed = false;
        for (size_t i = 0; i < count && !listed; i++)
            listed = module->dynamic_addr && dynamic_addrs[i] == module->dynamic_addr;
        if (module->listed && !listed)
            continue;
        module->listed = listed;
        modules->loaded.items[kept++] = *module;
    }
    modules->loaded.count = kept;
}

const struct module *modules_find(const struct modules *modules, uint64_t addr)
{
    size_t index = RANGE_SEARCH(&modules->loaded, addr);
    bool found = index < modules->loaded.count && modules->loaded.items[index].start <= addr;
    return found ? &modules->loaded.items[index] : NULL;
}

const struct module *modules_find_object(const struct modules *modules, uint64_t dynamic_addr)
{
    VEC_FOREACH (module, &modules->loaded) {
        if (dynamic_addr && module->dynamic_addr == dynamic_addr)
            return module;
    }
    return NULL;
}

struct modules *modules_new(void)
{
    struct modules *modules = xzalloc(sizeof(*modules));
    modules->arch = &ARCH_NATIVE;
    modules->anonymous = adopt(modules, -1, "[anonymous]");
    return modules;
}

const struct binary *modules_add(struct modules *modules, int fd, const char *path, uint64_t bias,
                                 uint64_t start, uint64_t end)
{
    struct binary *binary = adopt(modules, fd, path);
    insert(modules,
           binary->elf ? place(binary, bias) : place_unread(binary, start, end, start - bias));
    return binary;
}

// redis-server, for one, is a link to redis-check-rdb.
static void name_program(const struct modules *modules)
{
    const struct process *process = modules->process;
    const struct module *program = modules_find(modules, process_auxv(process, AT_ENTRY));
    char started[PATH_MAX] = "";
    if (!program || pread(process->mem_fd, started, sizeof(started) - 1,
                          (off_t)process_auxv(process, AT_EXECFN)) <= 0)
        return;
    struct binary *binary = program->binary;
    AUTO(freep)
    char *path = *started == '/' ? xstrdup(started)
                                 : xasprintf("%.*s%s", (int)(binary->name - binary->path),
                                             binary->path, file_base_name(started));
    if (strcmp(file_base_name(path), binary->name) == 0 || text_starts_with(path, "/proc/") ||
        text_starts_with(path, "/dev/"))
        return;
    AUTO(closep) int fd = process_open_file(process, path);
    struct stat link, file;
    if (fstat(fd, &link) == 0 && fstat(binary->fd, &file) == 0 && link.st_dev == file.st_dev &&
        link.st_ino == file.st_ino)
        binary->name = file_base_name(binary->link_path = TAKE(path));
}

struct error *modules_open(const struct process *process, struct modules **ret)
{
    return modules_open_on(process, NULL, ret);
}

struct error *modules_open_on(const struct process *process, struct shelf *shelf,
                              struct modules **ret)
{
    AUTO(modules_closep) struct modules *modules = modules_new();
    modules->process = process;
    modules->shelf = shelf;
    TRY(modules_scan(modules, true));
    name_program(modules);
    *ret = TAKE(modules);
    return NULL;
}

void modules_close(struct modules *modules)
{
    if (!modules)
        return;
    VEC_FOREACH (binary, &modules->binaries)
        shelf_close(modules->shelf, *binary);
    free(modules->binaries.items);
    free(modules->loaded.items);
    intern_free(&modules->identities);
    free(modules);
}
