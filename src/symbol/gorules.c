#include "symbol/gorules.h"

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

// Beyond these lies a goroutine that has been left, or a signal's frame without a rule.
static const char *const starts[] = {
    "runtime.mcall",
    "runtime.morestack",
    "runtime.clone",
    "runtime.sigtramp",
    "runtime.sigreturn",
    "runtime.sigreturn__sigaction",
    NULL,
};

// The runtime makes it look as if the interrupted instruction had called these.
static const char *const injected[] = {"runtime.asyncPreempt", "runtime.sigpanic0",
                                       "runtime.sigpanic", NULL};

struct cfi_rule gorules_compile(struct cfi_pool *pool, struct pclntab *table, uint64_t addr)
{
    struct pclntab_function function;
    if (!table || !pclntab_find(table, addr, &function))
        return (struct cfi_rule){0};
    int32_t bytes = pclntab_frame_bytes(table, &function, addr);
    if (bytes < 0 || bytes > INT32_MAX - 8)
        return (struct cfi_rule){0};

    // A frame with anything in it begins with the caller's frame pointer.
    AUTO(freep) char *name = pclntab_name(table, &function);
    bool by_pointer = function.switches_stacks && addr != function.entry;
    struct cfi_rule rule = by_pointer ? cfi_plain_rule(pool, REGISTER_FP, 16, true)
                                      : cfi_plain_rule(pool, REGISTER_SP, bytes + 8, bytes > 0);
    rule.switches_stacks = by_pointer;
    rule.outermost = function.is_outermost || is_among(name, starts);
    rule.interrupts = is_among(name, injected);
    rule.hidden = strcmp(name, "runtime.goexit") == 0 ||
                  (function.is_wrapper && !pclntab_is_inlined(table, &function, addr));
    return rule;
}
