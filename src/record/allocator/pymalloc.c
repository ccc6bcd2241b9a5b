#include "record/allocator/pymalloc.h"

#include "arch/gate_layout.h"
#include "base/text.h"
#include "runtime/cpython/tables.h"

_Static_assert(CPYTHON_MAX_POOLED_BYTES == GATE_HOOK_MAX_BYTES, "the rest go on to malloc");

static const struct entrypoint operations[] = {
    [CPYTHON_MALLOC] = {"pymalloc's malloc", {CALL_MALLOC, 1, CALL_NO_ARG, 2}, ROLE_CORE},
    [CPYTHON_CALLOC] = {"pymalloc's calloc", {CALL_ALLOC, 2, 1, 3}, ROLE_CORE},
    [CPYTHON_REALLOC] = {"pymalloc's realloc", {CALL_REALLOC, 2, CALL_NO_ARG, 3}, ROLE_CORE},
    [CPYTHON_FREE] = {"pymalloc's free", {CALL_FREE, 1, CALL_NO_ARG, 2}, ROLE_CORE},
};

static bool is_in_gate(const struct modules *modules, uint64_t addr)
{
    const struct module *module = modules_find(modules, addr);
    return module && text_starts_with(module->binary->path, MAPS_GATE_PATH);
}

static void add_hooks(const struct cpython *python, const struct cpython_tables *tables,
                      struct allocator *allocator)
{
    for (size_t table = 0; table < CPYTHON_POOLED_TABLES; table++) {
        for (size_t i = 0; i < CPYTHON_OPERATIONS; i++) {
            uint64_t slot = tables->addrs[table] + offsetof(struct cpython_table, functions) +
                            i * sizeof(uint64_t);
            VEC_PUSH(&allocator->hooks,
                     {operations[i], python->module.binary, tables->pooled.functions[i], slot});
        }
    }
}

void pymalloc_find(const struct modules *modules, struct allocator *allocator,
                   string_list *warnings)
{
    struct cpython python;
    struct cpython_tables tables;
    if (error_failed(cpython_open_process(modules, &python)))
        return; // the refusal of its frames says so
    if (!cpython_tables_find(&python, &tables)) {
        string_list_add(warnings, PYMALLOC_UNSEEN ": its table of allocators was not found");
        return;
    }

    // An earlier recording may have left its gate there, or have had it when this process forked.
    uint64_t in_use =
        cpython_word(&python, tables.addrs[1] + offsetof(struct cpython_table, functions));
    if (in_use == tables.raw.functions[CPYTHON_MALLOC])
        return;
    if (in_use == tables.pooled.functions[CPYTHON_MALLOC] || is_in_gate(modules, in_use))
        add_hooks(&python, &tables, allocator);
    else
        string_list_add(warnings,
                        PYMALLOC_UNSEEN ": tracemalloc, another profiler, -X dev or PYTHONMALLOC "
                                        "has taken the place of its allocator");
}

void pymalloc_warn_if_replaced(const struct modules *modules, const struct allocator *allocator,
                               string_list *warnings)
{
    uint64_t in_use;
    if (allocator->hooks.count &&
        !error_failed(process_read(modules->process, allocator->hooks.items->slot, &in_use,
                                   sizeof(in_use))) &&
        !is_in_gate(modules, in_use))
        string_list_add(warnings, "it changed Python's allocator during the recording, so objects "
                                  "of up to 512 bytes may be missing");
}
