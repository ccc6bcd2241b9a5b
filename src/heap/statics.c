#include "heap/statics.h"

#include "base/file.h"

void statics_free(struct statics *statics)
{
    VEC_FOREACH (names, &statics->names)
        names_close(*names);
    free(statics->names.items);
}

static const GElf_Phdr *find_segment(const struct module *module, uint64_t addr)
{
    return binary_loaded_segment(module->binary, addr - module->bias);
}

// A module's data lies just before or after its code.
const struct module *statics_module(const struct statics *statics, uint64_t addr)
{
    const struct modules *modules = statics->image->modules;
    size_t next = modules ? RANGE_SEARCH(&modules->loaded, addr) : 0;
    for (size_t i = next ? next - 1 : 0; modules && i <= next && i < modules->loaded.count; i++) {
        if (find_segment(&modules->loaded.items[i], addr))
            return &modules->loaded.items[i];
    }
    return NULL;
}

bool statics_read(const struct statics *statics, uint64_t addr, void *buffer, size_t bytes)
{
    if (image_read(statics->image, addr, buffer, bytes))
        return true;
    const struct module *module = statics_module(statics, addr);
    const GElf_Phdr *segment = module ? find_segment(module, addr) : NULL;
    return segment && !binary_is_hollow(module->binary) &&
           file_read_at(module->binary->fd,
                        addr - module->bias - segment->p_vaddr + segment->p_offset, buffer, bytes);
}

struct names *statics_names(struct statics *statics, const struct module *module)
{
    while (statics->names.count <= module->binary->index)
        VEC_PUSH(&statics->names, NULL);
    struct names **names = &statics->names.items[module->binary->index];
    if (!*names)
        *names = names_open(module->binary, statics->image->root_fd, !statics->image->snapshot);
    return *names;
}

const char *statics_symbol(struct statics *statics, const struct module *module, uint64_t addr,
                           struct range *ret_extent)
{
    const struct symtab_entry *found =
        names_find_variable(statics_names(statics, module), addr - module->bias);
    if (!found)
        return NULL;
    *ret_extent = (struct range){found->start + module->bias, found->end + module->bias};
    return found->name;
}
