#include "record/allocator/pool.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "record/allocator/convention.h"
#include "symbol/demangle.h"
#include "symbol/extent.h"

struct error *pool_add(struct pool *pool, const char *text, bool frees)
{
    if (pool->count == POOL_MAX_FUNCTIONS)
        return error_new(ERR_USAGE, "--alloc and --free take %d functions at most",
                         POOL_MAX_FUNCTIONS);

    // A C++ name has colons of its own.
    const char *colon = strrchr(text, ':');
    bool has_arg = colon && (colon == text || colon[-1] != ':');
    size_t length = has_arg ? (size_t)(colon - text) : strlen(text);
    if (has_arg && (colon[1] < '1' || colon[1] > '0' + CALL_ARGS || colon[2]))
        return error_new(ERR_USAGE, "in '%s', the argument's number is not from 1 to %d", text,
                         CALL_ARGS);
    if (!length || length > POOL_MAX_NAME_BYTES)
        return error_new(ERR_USAGE, "a function's name must have from 1 to %d bytes",
                         POOL_MAX_NAME_BYTES);

    struct pool_function *function = &pool->functions[pool->count++];
    *function = (struct pool_function){.arg = has_arg ? colon[1] - '1' : 0, .frees = frees};
    memcpy(function->name, text, length);
    return NULL;
}

size_t pool_count(const struct pool *pool, bool frees)
{
    size_t count = 0;
    for (size_t i = 0; i < pool->count; i++)
        count += pool->functions[i].frees == frees;
    return count;
}

static bool parse_hex(const char *text, uint64_t *ret)
{
    if (!text_starts_with(text, "0x"))
        return false;
    size_t digits = strspn(text + 2, "0123456789abcdefABCDEF");
    *ret = strtoull(text, NULL, 16);
    return digits && digits <= 16 && !text[2 + digits];
}

// A jump planted in the middle of an instruction would kill the process.
static struct error *take_address(const struct module *module, uint64_t addr,
                                  struct allocator_entry *entry)
{
    struct range extent;
    const char *name = entry->entrypoint.symbol, *file = module->binary->name;
    if (!extent_find(module->binary, addr, &extent))
        return error_new(ERR_USAGE, "%s is in no function that the unwind tables of %s list", name,
                         file);
    if (extent.start != addr)
        return error_new(ERR_USAGE, "%s is inside a function, which starts at %s+0x%" PRIx64, name,
                         file, extent.start);
    entry->module = *module;
    entry->addr = module->bias + addr;
    entry->size = extent.end - addr;
    return NULL;
}

static struct error *find_address(const struct loader *loader, uint64_t addr,
                                  struct allocator_entry *entry)
{
    VEC_FOREACH (module, &loader->order) {
        if (addr >= module->start && addr < module->end)
            return take_address(module, addr - module->bias, entry);
    }
    return error_new(ERR_USAGE,
                     "it has no code at 0x%" PRIx64 "; an address in its file is written "
                     "%s+0x%" PRIx64,
                     addr, loader->program.binary->name, addr);
}

static struct error *find_offset(const struct loader *loader, const char *file, uint64_t offset,
                                 struct allocator_entry *entry)
{
    VEC_FOREACH (module, &loader->order) {
        if (strcmp(module->binary->name, file) == 0 ||
            strcmp(file_base_name(module->binary->path), file) == 0 ||
            strcmp(module->binary->path, file) == 0)
            return take_address(module, offset, entry);
    }
    return error_new(ERR_USAGE, "it has loaded no file called %s", file);
}

static bool is_any(const char *symbol __attribute__((unused)))
{
    return true;
}

// A C++ function goes by its symbol, its whole name, or its name without the parameters.
static bool is_called(const char *symbol, const char *name)
{
    if (strcmp(symbol, name) == 0)
        return true;
    const char *last = strrchr(name, ':');
    if (*symbol != '_' || (!strchr(name, '(') && !strstr(symbol, last ? last + 1 : name)))
        return false;
    AUTO(freep) char *readable = demangle(symbol);
    size_t length = strlen(name);
    return strncmp(readable, name, length) == 0 && (!readable[length] || readable[length] == '(') &&
           !strstr(readable, " [clone ");
}

// Leaves @entry alone if @module has no such function.
static struct error *search_module(const struct module *module, struct allocator_entry *entry)
{
    const char *name = entry->entrypoint.symbol, *file = module->binary->name;
    AUTO(vec_freep) binary_symbols symbols = {0};
    binary_find_symbols(module->binary, SHT_DYNSYM, STT_FUNC, is_any, &symbols);
    binary_find_symbols(module->binary, SHT_SYMTAB, STT_FUNC, is_any, &symbols);
    VEC_FOREACH (symbol, &symbols) {
        if (!is_called(symbol->name, name))
            continue;
        if (entry->addr && entry->addr != module->bias + symbol->addr)
            return error_new(ERR_USAGE,
                             "several functions are called %s, such as %s+0x%" PRIx64
                             " and %s+0x%" PRIx64 "; name one in that way",
                             name, file, entry->addr - module->bias, file, symbol->addr);
        entry->module = *module;
        entry->addr = module->bias + symbol->addr;
        entry->size = symbol->size;
    }
    return NULL;
}

static struct error *find_function(const struct loader *loader, struct allocator_entry *entry)
{
    const char *name = entry->entrypoint.symbol, *plus = strrchr(name, '+');
    uint64_t number;
    if (parse_hex(name, &number))
        return find_address(loader, number, entry);
    if (plus && parse_hex(plus + 1, &number)) {
        AUTO(freep) char *file = xstrndup(name, (size_t)(plus - name));
        return find_offset(loader, file, number, entry);
    }
    VEC_FOREACH (module, &loader->order) {
        TRY(search_module(module, entry));
        if (entry->addr)
            return NULL;
    }
    return error_new(ERR_USAGE,
                     "none of its files has a function called %s; if that was stripped, take its "
                     "address from the debug file with nm, and write %s+0xADDRESS",
                     name, loader->program.binary->name);
}

struct error *pool_find(const struct pool *pool, const struct loader *loader,
                        struct allocator *allocator)
{
    allocator->name = xstrdup("its own pool");
    allocator->group_count = 1; // a block must be freed through the gate that knows it

    for (const struct pool_function *function = pool->functions;
         function < pool->functions + pool->count; function++) {
        struct allocator_entry entry = {
            .entrypoint = {
                function->name, {CALL_FREE, function->arg, CALL_NO_ARG, CALL_ARGS}, ROLE_CORE}};
        TRY(find_function(loader, &entry));
        if (allocator_has_entry(allocator, entry.addr))
            return error_new(ERR_USAGE, "%s is named twice, perhaps by another name",
                             function->name);

        // A free runs on from the gate as it is; the others are called by it.
        if (!function->frees && convention_may_throw(entry.module.binary)) {
            entry.entrypoint.shape.kind = CALL_POOL_THROWING;
            entry.why_no_gate = "may throw an exception";
        } else if (!function->frees) {
            entry.entrypoint.shape.kind = CALL_POOL;
            if (convention_may_use_stack(entry.module.binary, entry.addr - entry.module.bias))
                entry.why_no_gate = "may take arguments on the stack";
        }
        VEC_PUSH(&allocator->entries, entry);
    }
    return allocator_find_landings(allocator);
}
