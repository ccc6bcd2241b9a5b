#include "record/allocator.h"

#include <string.h>

#include "symbol/demangle.h"

#define PROLOGUE_BYTES 64 // all that is ever patched or probed

struct definition {
    struct binary_symbol symbol;
    const struct module *module;
};

typedef VEC(struct definition) definitions;

// What x86_forwards() looks for: any other entry point.
struct forwarding {
    const definitions *all;
    const struct allocator_entry *entry;
    const binary_symbols *imports;
};

static void collect_definitions(const struct loader *loader, definitions *all)
{
    VEC_FOREACH (module, &loader->order) {
        AUTO(vec_freep) binary_symbols symbols = {0};
        binary_find_symbols(module->binary, SHT_DYNSYM, STT_FUNC, entrypoint_is_known, &symbols);
        if (!symbols.count && !binary_segment(loader->program.binary, PT_INTERP))
            binary_find_symbols(module->binary, SHT_SYMTAB, STT_FUNC, entrypoint_is_known,
                                &symbols);
        VEC_FOREACH (symbol, &symbols)
            VEC_PUSH(all, {*symbol, module});
    }
}

// A program can have a jemalloc of its own under a prefix, which it then calls by that name.
static void collect_prefixed(const struct loader *loader, definitions *all)
{
    AUTO(vec_freep) binary_symbols symbols = {0};
    binary_find_symbols(loader->program.binary, SHT_SYMTAB, STT_FUNC, entrypoint_is_prefixed,
                        &symbols);
    if (!symbols.count)
        binary_find_symbols(loader->program.binary, SHT_DYNSYM, STT_FUNC, entrypoint_is_prefixed,
                            &symbols);
    VEC_FOREACH (symbol, &symbols)
        VEC_PUSH(all, {{entrypoint_strip_prefix(symbol->name), symbol->addr, symbol->size},
                       &loader->program});
}

// The first definition in the loader's order is the one that everybody gets.
static const struct definition *bind(const definitions *all, const char *name)
{
    VEC_FOREACH (definition, all) {
        if (strcmp(definition->symbol.name, name) == 0)
            return definition;
    }
    return NULL;
}

static bool is_other_entry(const void *context, uint64_t addr, bool indirect)
{
    const struct forwarding *search = context;
    if (indirect) {
        VEC_FOREACH (slot, search->imports) {
            if (search->entry->module.bias + slot->addr == addr)
                return true;
        }
        return false;
    }
    VEC_FOREACH (definition, search->all) {
        if (definition->module->bias + definition->symbol.addr == addr)
            return addr != search->entry->addr;
    }
    return false;
}

struct error *allocator_function(const struct allocator_entry *entry, struct x86_function *ret)
{
    const struct module *module = &entry->module;
    const struct x86_code *code =
        binary_code(module->binary, entry->addr - module->bias, module->bias);
    if (!code || !entry->size || !x86_code_holds(code, entry->addr, entry->size))
        return error_new(ERR_FORMAT, "cannot read the code of %s in %s", entry->entrypoint->symbol,
                         module->binary->path);
    *ret =
        (struct x86_function){code, entry->addr, entry->size, entry->entrypoint->shape.arg_count};
    return NULL;
}

static bool is_listed(const struct allocator *allocator, uint64_t addr)
{
    VEC_FOREACH (entry, &allocator->entries) {
        if (entry->addr == addr)
            return true;
    }
    return false;
}

static struct error *choose_entries(const definitions *all, const struct module *home,
                                    struct allocator *allocator, string_list *warnings)
{
    AUTO(vec_freep) binary_symbols imports = {0};
    binary_find_imports(home->binary, entrypoint_is_known, &imports);

    for (const struct entrypoint *point = entrypoints; point < entrypoints + entrypoint_count;
         point++) {
        const struct definition *bound = bind(all, point->symbol);
        if (!bound || (point->role != ROLE_CORE && bound->module != home))
            continue;
        struct allocator_entry entry = {
            point, *bound->module, bound->module->bias + bound->symbol.addr, bound->symbol.size, 0};
        struct x86_function function;
        TRY(allocator_function(&entry, &function));
        if (is_listed(allocator, entry.addr) ||
            (point->role != ROLE_CORE &&
             x86_forwards(&function, is_other_entry, &(struct forwarding){all, &entry, &imports})))
            continue;

        if (point->role == ROLE_WRAPPER) {
            AUTO(freep) char *name = demangle(point->symbol);
            string_list_add(warnings, "%s is not recorded", name);
        } else {
            VEC_PUSH(&allocator->entries, entry);
        }
    }
    return NULL;
}

static struct error *find_landings(struct allocator *allocator)
{
    uint64_t low = UINT64_MAX, high = 0, searched_addr = 0;
    VEC_FOREACH (entry, &allocator->entries) {
        low = MIN(low, entry->addr);
        high = MAX(high, entry->addr + PROLOGUE_BYTES);
    }

    AUTO(vec_freep) x86_addresses far_targets = {0};
    VEC_FOREACH (entry, &allocator->entries) {
        struct x86_function function;
        TRY(allocator_function(entry, &function));
        if (function.code->addr != searched_addr)
            x86_find_far_jumps(function.code, low, high, &far_targets);
        searched_addr = function.code->addr;
        entry->first_landing = x86_first_landing(&function, &far_targets);
    }
    return NULL;
}

static struct error *explain_absence(const struct process *process, const struct loader *loader)
{
    const struct binary *program = loader->program.binary;
    if (!binary_segment(program, PT_INTERP))
        return error_new(ERR_UNSUPPORTED,
                         "%s (PID %d) is linked statically and has no symbols for malloc and "
                         "free; record a build that is not stripped",
                         process->name, process->pid);
    return error_new(ERR_UNSUPPORTED, "none of the libraries of %s (PID %d) has malloc and free",
                     process->name, process->pid);
}

static bool is_mark(const char *symbol)
{
    return strcmp(symbol, "tc_malloc") == 0 || strcmp(symbol, "mi_malloc") == 0 ||
           strcmp(symbol, "__libc_malloc") == 0;
}

// The other allocators define __libc_malloc too.
static const char *name_of(const definitions *all, const struct module *home)
{
    const struct definition *mallocx = bind(all, "mallocx");
    if (mallocx && mallocx->module == home)
        return "jemalloc";
    if (strstr(home->binary->path, "musl"))
        return "musl";

    AUTO(vec_freep) binary_symbols marks = {0};
    binary_find_symbols(home->binary, SHT_DYNSYM, STT_FUNC, is_mark, &marks);
    binary_find_symbols(home->binary, SHT_SYMTAB, STT_FUNC, is_mark, &marks);
    VEC_FOREACH (mark, &marks) {
        if (*mark->name != '_')
            return *mark->name == 't' ? "tcmalloc" : "mimalloc";
    }
    return marks.count ? "glibc" : home->binary->name;
}

struct error *allocator_find(const struct process *process, const struct loader *loader,
                             struct allocator *allocator, string_list *warnings)
{
    AUTO(vec_freep) definitions all = {0};
    collect_prefixed(loader, &all);
    if (bind(&all, "malloc") && bind(&all, "free") && bind(&all, "mallocx")) {
        string_list_add(warnings, "only the jemalloc in its program is recorded, and not libc's "
                                  "malloc, which its libraries may use");
    } else {
        all.count = 0;
        collect_definitions(loader, &all);
    }
    const struct definition *malloc_definition = bind(&all, "malloc");
    if (!malloc_definition || !bind(&all, "free"))
        return explain_absence(process, loader);

    allocator->name = name_of(&all, malloc_definition->module);
    TRY(choose_entries(&all, malloc_definition->module, allocator, warnings));
    return find_landings(allocator);
}

void allocator_free(struct allocator *allocator)
{
    free(allocator->entries.items);
    *allocator = (struct allocator){0};
}

bool allocator_lives_in(const struct allocator *allocator, const struct binary *binary)
{
    VEC_FOREACH (entry, &allocator->entries) {
        if (entry->module.binary == binary)
            return true;
    }
    return false;
}
