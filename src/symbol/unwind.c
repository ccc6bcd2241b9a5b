#include "symbol/unwind.h"

#define MAX_ADDR (1ULL << 57)

struct binary_frames {
    Dwarf_CFI *cfi;
    struct intmap ids; // by address + 1
};

struct unwinder {
    const struct modules *modules;
    VEC(struct binary_frames) binaries; // by index
    VEC(struct frame) frames;
    struct cfi_pool pool;
};

struct unwinder *unwinder_new(const struct modules *modules)
{
    struct unwinder *unwinder = xzalloc(sizeof(*unwinder));
    unwinder->modules = modules;
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    VEC_FOREACH (known, &unwinder->binaries) {
        dwarf_cfi_end(known->cfi);
        intmap_clear(&known->ids);
    }
    free(unwinder->binaries.items);
    free(unwinder->frames.items);
    cfi_pool_free(&unwinder->pool);
    free(unwinder);
}

static uint32_t frame_at(struct unwinder *unwinder, struct binary *binary, uint64_t addr)
{
    while (unwinder->binaries.count <= binary->index)
        VEC_PUSH(&unwinder->binaries, {.ids = INTMAP_OF(uint32_t)});
    struct binary_frames *known = &unwinder->binaries.items[binary->index];
    if (!known->ids.count && binary->elf)
        known->cfi = dwarf_getcfi_elf(binary->elf);

    bool added;
    uint32_t *id = intmap_insert(&known->ids, addr + 1, &added);
    if (added) {
        *id = (uint32_t)unwinder->frames.count;
        VEC_PUSH(&unwinder->frames, {binary, addr, cfi_compile(&unwinder->pool, known->cfi, addr)});
    }
    return *id;
}

static enum unwind_end walk(struct unwinder *unwinder, struct registers *regs,
                            const struct stack_window *stack, struct backtrace *trace)
{
    const struct module *module = NULL;
    for (bool interrupted = regs->interrupted; trace->count < UNWIND_MAX_FRAMES;) {
        // A return address may belong to the next line, or after a call to abort(), function.
        uint64_t pc = regs->values[REGISTER_PC] - !interrupted, sp = regs->values[REGISTER_SP];
        if (pc < PAGE_BYTES || pc >= MAX_ADDR)
            return UNWIND_NO_RULE;
        if (!module || pc < module->start || pc >= module->end)
            module = modules_find(unwinder->modules, pc);
        if (!module) {
            trace->frames[trace->count++] = frame_at(unwinder, unwinder->modules->anonymous, pc);
            return UNWIND_OUTSIDE;
        }

        uint32_t id = frame_at(unwinder, module->binary, pc - module->bias);
        struct cfi_rule rule = unwinder->frames.items[id].rule;
        trace->frames[trace->count++] = id;
        if (!rule.step_count)
            return UNWIND_NO_RULE;
        if (rule.outermost)
            return UNWIND_COMPLETE;
        if (!cfi_apply(&unwinder->pool, rule, stack, regs))
            return UNWIND_NO_STACK;
        if (!rule.signal_frame && regs->values[REGISTER_SP] < sp + !interrupted)
            return UNWIND_NO_RULE;
        interrupted = rule.signal_frame;
    }
    return UNWIND_TOO_DEEP;
}

void unwinder_walk(struct unwinder *unwinder, struct registers regs,
                   const struct stack_window *stack, struct backtrace *ret)
{
    ret->count = 0;
    ret->end = walk(unwinder, &regs, stack, ret);
}

size_t unwinder_frame_count(const struct unwinder *unwinder)
{
    return unwinder->frames.count;
}

const struct frame *unwinder_frame(const struct unwinder *unwinder, uint32_t id)
{
    return &unwinder->frames.items[id];
}
