#include "symbol/unwind.h"

#include <elfutils/libdwelf.h>

#include "base/intern.h"
#include "base/text.h"
#include "process/budget.h"
#include "symbol/cfi_open.h"
#include "symbol/debugfile.h"
#include "symbol/gorules.h"

#define MAX_ADDR (1ULL << 57)
#define LEAST_TOP_ADDR (1ULL << 38)
#define GATE_REACH (32 * KIB)
#define GATE_FRAME_STEPS 8 // the CFA, the return address and six registers

struct binary_frames {
    bool has_sought_debug_frame;
    struct binary *debug_file; // may be NULL
    Dwarf_CFI *debug_frame;
    Dwarf *dwarf; // only if there is a .debug_frame
    struct pclntab *go_table;
    struct intmap ids; // by address + 1
};

struct unwinder {
    const struct modules *modules;
    VEC(struct binary_frames) binaries; // by index
    VEC(struct frame) frames;
    struct intern named_keys;
    index_list named_ids; // by key
    string_list named_texts;
    struct cfi_pool pool;
    struct cfi_rule by_frame_pointer;
};

struct unwinder *unwinder_new(const struct modules *modules)
{
    struct unwinder *unwinder = xzalloc(sizeof(*unwinder));
    unwinder->modules = modules;
    unwinder->pool.arch = modules ? modules->arch : &ARCH_NATIVE;
    unwinder->by_frame_pointer = cfi_plain_rule(&unwinder->pool, REGISTER_FP, 16, true);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    VEC_FOREACH (known, &unwinder->binaries) {
        dwarf_end(known->dwarf);
        binary_close(known->debug_file);
        pclntab_close(known->go_table);
        intmap_clear(&known->ids);
    }
    free(unwinder->binaries.items);
    free(unwinder->frames.items);
    intern_free(&unwinder->named_keys);
    free(unwinder->named_ids.items);
    string_list_free(&unwinder->named_texts);
    cfi_pool_free(&unwinder->pool);
    free(unwinder);
}

// Code that was built without unwind tables may have the same rules in its debugging information.
static Dwarf_CFI *find_debug_frame(const struct modules *modules, const struct binary *binary,
                                   struct binary_frames *known)
{
    if (TAKE_LEAVING(known->has_sought_debug_frame, true) || !binary->elf || known->go_table)
        return known->debug_frame;
    if (!binary_has_section(binary, ".debug_frame")) {
        struct debugfile_query query = {modules->process ? modules->process->root_fd : -1,
                                        binary->path,
                                        binary->build_id,
                                        NULL,
                                        0,
                                        NULL};
        query.link_name = dwelf_elf_gnu_debuglink(binary->elf, &query.link_crc);
        binary = known->debug_file = binary_open(debugfile_open(&query), "");
    }
    if (binary_has_section(binary, ".debug_frame") &&
        budget_allows(binary->file_bytes, "debug information, so some stacks are cut short"))
        known->dwarf = dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);
    return known->debug_frame = cfi_open_debug(binary, known->dwarf);
}

// @addr lies just before the code that a handler returns to, or at its start.
static struct cfi_rule find_signal_rule(struct cfi_pool *pool, const struct binary *binary,
                                        uint64_t addr)
{
    uint8_t code[ARCH_NEARBY_BYTES];
    if (!pool->arch->find_signal_registers)
        return (struct cfi_rule){0};
    binary_read(binary, ALIGN_DOWN(addr + 1, 2), code, sizeof(code));
    size_t offset = pool->arch->find_signal_registers(code);
    return offset ? cfi_signal_rule(pool, offset) : (struct cfi_rule){0};
}

static uint32_t frame_at(struct unwinder *unwinder, struct binary *binary, uint64_t addr)
{
    while (unwinder->binaries.count <= binary->index)
        VEC_PUSH(&unwinder->binaries, {.ids = INTMAP_OF(uint32_t)});
    struct binary_frames *known = &unwinder->binaries.items[binary->index];
    if (!known->ids.count && binary->arch == &arch_x86_64 && pclntab_is_expected(binary))
        error_free(pclntab_open(binary, &known->go_table));

    bool added;
    uint32_t *id = intmap_insert(&known->ids, addr + 1, &added);
    if (added) {
        *id = (uint32_t)unwinder->frames.count;
        struct cfi_rule rule = gorules_compile(&unwinder->pool, known->go_table, addr);
        if (!rule.step_count)
            rule = find_signal_rule(&unwinder->pool, binary, addr);
        if (!rule.step_count)
            rule = cfi_compile_in(&unwinder->pool, binary, addr);
        if (!rule.step_count)
            rule = cfi_compile(&unwinder->pool, find_debug_frame(unwinder->modules, binary, known),
                               addr);
        VEC_PUSH(&unwinder->frames, {binary, addr, .rule = rule});
    }
    return *id;
}

// @module is NULL for code that is in none.
static uint32_t frame_in(struct unwinder *unwinder, const struct module *module, uint64_t addr)
{
    return module ? frame_at(unwinder, module->binary, addr - module->bias)
                  : frame_at(unwinder, unwinder->modules->anonymous, MIN(addr, MAX_ADDR));
}

uint32_t unwinder_named_frame(struct unwinder *unwinder, const char *function, const char *file,
                              int line)
{
    AUTO(freep) char *key = xasprintf("%d %zu %s%s", line, strlen(function), function, file);
    uint32_t index = intern_add(&unwinder->named_keys, key, strlen(key));
    if (index < unwinder->named_ids.count)
        return unwinder->named_ids.items[index];
    struct frame frame = {.line = line};
    frame.function = VEC_PUSH(&unwinder->named_texts, text_sanitize(function));
    frame.file = VEC_PUSH(&unwinder->named_texts, text_sanitize(file));
    VEC_PUSH(&unwinder->frames, frame);
    return VEC_PUSH(&unwinder->named_ids, (uint32_t)unwinder->frames.count - 1);
}

uint32_t unwinder_find_frame(struct unwinder *unwinder, uint64_t addr)
{
    return frame_in(unwinder, modules_find(unwinder->modules, addr), addr);
}

// A signature takes the bits that no address has. The kernel puts a module near the very top.
static uint64_t unsigned_address(const struct unwinder *unwinder, uint64_t addr)
{
    const struct modules *modules = unwinder->modules;
    if (!unwinder->pool.arch->link_register || !modules->loaded.count)
        return addr;
    uint64_t top = modules->loaded.items[modules->loaded.count - 1].start;
    return addr & UINT64_MAX >> __builtin_clzll(top | LEAST_TOP_ADDR);
}

static bool apply(const struct unwinder *unwinder, struct cfi_rule rule,
                  const struct stack_window *stack, struct registers *regs)
{
    if (!cfi_apply(&unwinder->pool, rule, stack, regs))
        return false;
    regs->values[REGISTER_PC] = unsigned_address(unwinder, regs->values[REGISTER_PC]);
    return true;
}

bool unwinder_step(struct unwinder *unwinder, const struct stack_window *stack,
                   struct registers *regs)
{
    uint32_t id = unwinder_find_frame(unwinder, regs->values[REGISTER_PC] - !regs->interrupted);
    struct cfi_rule rule = unwinder->frames.items[id].rule;
    if (rule.outermost || !rule.step_count || !apply(unwinder, rule, stack, regs))
        return false;
    regs->interrupted = rule.signal_frame || rule.interrupts;
    return true;
}

/** Where a walk first went by the frame pointer, and how it would have ended there. */
struct guess {
    size_t frame_count;
    enum unwind_end end;
};

static bool follow_frame_pointer(const struct unwinder *unwinder, const struct stack_window *stack,
                                 struct registers *regs)
{
    uint64_t frame;
    regs->known &= REGISTER_BIT(REGISTER_FP);
    return registers_get(regs, REGISTER_FP, &frame) && frame % 8 == 0 &&
           frame >= regs->values[REGISTER_SP] &&
           apply(unwinder, unwinder->by_frame_pointer, stack, regs);
}

// A function that has called nothing may have no frame, and still has its return address in the
// link register. Once it has made a call, that register leads into the function itself.
static bool follow_link(struct unwinder *unwinder, const struct stack_window *stack,
                        struct registers *regs)
{
    uint64_t link;
    unsigned number = unwinder->pool.arch->link_register;
    if (!number || !registers_get(regs, number, &link))
        return false;
    link = unsigned_address(unwinder, link);
    struct registers by_pointer = *regs;
    if (!modules_find(unwinder->modules, link - 1) ||
        (follow_frame_pointer(unwinder, stack, &by_pointer) &&
         by_pointer.values[REGISTER_PC] == link))
        return false;
    uint32_t id = unwinder_find_frame(unwinder, link - 1);
    if (!unwinder->frames.items[id].rule.step_count)
        return false;
    regs->values[REGISTER_PC] = link;
    regs->known &=
        REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP);
    return true;
}

static bool is_gate(const struct module *module)
{
    return module && text_starts_with(module->binary->path, MAPS_GATE_PATH);
}

// The gate calls the allocator from inside some function that saves every register, or failing that
// from its own code. Meanwhile two of those registers point into the gate.
static bool is_gates_frame(const struct unwinder *unwinder, const struct module *module,
                           struct cfi_rule rule, const struct registers *regs)
{
    uint64_t after, callee;
    return (rule.step_count ? rule.step_count == GATE_FRAME_STEPS : is_gate(module)) &&
           registers_get(regs, unwinder->pool.arch->gate_after, &after) &&
           registers_get(regs, unwinder->pool.arch->gate_callee, &callee) &&
           after - callee < GATE_REACH && is_gate(modules_find(unwinder->modules, after));
}

static enum unwind_end walk(struct unwinder *unwinder, struct registers *regs,
                            const struct stack_window *stack, struct backtrace *trace,
                            struct guess *guess)
{
    const struct module *module = NULL;
    bool interrupted = regs->interrupted, is_sp_vague = false;
    for (size_t depth = 0; depth < UNWIND_MAX_FRAMES; depth++) {
        // A return address may belong to the next line, or after a call to abort(), function.
        uint64_t pc = regs->values[REGISTER_PC] - !interrupted, sp = regs->values[REGISTER_SP];
        if (!guess->frame_count) {
            trace->lowest_sp = MIN(trace->lowest_sp, sp);
            trace->last_return = regs->values[REGISTER_PC];
            trace->has_last_return = !interrupted;
        }
        if (pc < MIN_PAGE_BYTES || pc >= MAX_ADDR)
            return UNWIND_NO_RULE;
        if (!module || pc < module->start || pc >= module->end)
            module = modules_find(unwinder->modules, pc);
        trace->left_modules |= !module;

        uint32_t id = frame_in(unwinder, module, pc);
        struct cfi_rule rule = unwinder->frames.items[id].rule;
        if (is_gates_frame(unwinder, module, rule, regs)) {
            trace->gated_count = trace->met_gate ? trace->gated_count : trace->count;
            trace->met_gate = true;
            rule = rule.step_count ? rule : unwinder->by_frame_pointer;
            rule.hidden = true;
        }
        if (!rule.hidden || !trace->count) {
            trace->sps[trace->count] = sp;
            trace->frames[trace->count++] = id;
        }
        if (rule.outermost)
            return UNWIND_COMPLETE;

        if (is_sp_vague)
            cfi_find_stack_pointer(&unwinder->pool, rule, regs->values[REGISTER_FP],
                                   &regs->values[REGISTER_SP]);
        is_sp_vague = !rule.step_count && unwinder->pool.arch->link_register;
        if (!rule.step_count) {
            if (!guess->frame_count)
                *guess = (struct guess){trace->count, module ? UNWIND_NO_RULE : UNWIND_OUTSIDE};
            if (is_gate(module) || !(follow_link(unwinder, stack, regs) ||
                                     follow_frame_pointer(unwinder, stack, regs)))
                return UNWIND_NO_RULE;
        } else if (!apply(unwinder, rule, stack, regs)) {
            return UNWIND_NO_STACK;
        }
        if (!rule.signal_frame && !rule.switches_stacks &&
            regs->values[REGISTER_SP] < sp + !interrupted)
            return UNWIND_NO_RULE;
        interrupted = rule.signal_frame || rule.interrupts;
    }
    return UNWIND_TOO_DEEP;
}

void unwinder_walk(struct unwinder *unwinder, struct registers regs,
                   const struct stack_window *stack, struct backtrace *ret)
{
    struct guess guess = {0};
    ret->count = 0;
    ret->lowest_sp = UINT64_MAX;
    ret->left_modules = ret->met_gate = false;
    ret->end = walk(unwinder, &regs, stack, ret, &guess);

    // The register may have held anything. It was a frame pointer if it led to the stack's start,
    // or on through a thousand frames.
    if (guess.frame_count && ret->end != UNWIND_COMPLETE && ret->end != UNWIND_TOO_DEEP) {
        ret->count = guess.frame_count;
        ret->end = guess.end;
    }
}

size_t unwinder_frame_count(const struct unwinder *unwinder)
{
    return unwinder->frames.count;
}

const struct frame *unwinder_frame(const struct unwinder *unwinder, uint32_t id)
{
    return &unwinder->frames.items[id];
}

static bool read_stack(void *context, uint64_t addr, uint64_t *ret)
{
    return image_read(context, addr, ret, sizeof(*ret));
}

struct stack_window unwind_window_of(struct image *image)
{
    return (struct stack_window){.read_rest = read_stack, .context = image};
}
