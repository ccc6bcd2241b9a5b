#include "image/stub.h"

#include <string.h>

#include "base/file.h"
#include "process/inject.h"

// The bytes between the end of a module's code and the end of its page belong to nothing.
static uint64_t find_stub_room(const struct modules *modules, const struct module *module)
{
    const struct binary *binary = module->binary;
    const GElf_Phdr *segment = binary_code_segment(binary, binary->code_end - PAGE_BYTES);
    if (!segment || *binary->path != '/')
        return 0;
    uint64_t addr = ALIGN_UP(segment->p_vaddr + segment->p_memsz, 16);
    if (addr + INJECT_STUB_BYTES > binary->code_end)
        return 0;
    VEC_FOREACH (other, &binary->segments) {
        if (other->p_type == PT_LOAD && other->p_vaddr > segment->p_vaddr &&
            other->p_vaddr < binary->code_end)
            return 0;
    }

    uint8_t in_file[INJECT_STUB_BYTES], found[INJECT_STUB_BYTES];
    if (!file_read_at(binary->fd, addr - segment->p_vaddr + segment->p_offset, in_file,
                      sizeof(in_file)) ||
        error_failed(process_read(modules->process, module->bias + addr, found, sizeof(found))))
        return 0;
    bool unused = memcmp(found, in_file, sizeof(found)) == 0 ||
                  memcmp(found, inject_stub, sizeof(found)) == 0;
    return unused ? module->bias + addr : 0;
}

// Only in modules that are never unloaded. The loader comes first because it is small, and a core
// holds the whole of any code that has been written to.
struct error *stub_find_room(const struct modules *modules, uint64_t *ret_addr)
{
    uint64_t loader_bias = process_auxv(modules->process, AT_BASE);
    const struct module *program = modules_find(modules, process_auxv(modules->process, AT_ENTRY));
    *ret_addr = 0;
    VEC_FOREACH (module, &modules->loaded) {
        if (loader_bias && module->bias == loader_bias && !*ret_addr)
            *ret_addr = find_stub_room(modules, module);
    }
    if (program && !*ret_addr)
        *ret_addr = find_stub_room(modules, program);
    if (!*ret_addr && process_memory_gone(modules->process))
        return error_new(ERR_GONE, "it has just exited or started another program");
    return *ret_addr ? NULL : error_new(ERR_UNSAFE, "its code has no bytes to spare");
}
