#include "process/script.h"

#include <assert.h>
#include <linux/audit.h>
#include <string.h>

#include "x86/syscall.h"

// No instruction here changes the flags or a vector register.
const uint8_t inject_stub[INJECT_STUB_BYTES] = {
    0x0f, 0x05,       //    syscall
    0x59,             // 1: pop %rcx           where to store the result, until a zero
    0xe3, 0x05,       //    jrcxz 2f
    0x48, 0x89, 0x01, //    mov %rax, (%rcx)
    0xeb, 0xf8,       //    jmp 1b
    0x58, 0x5f,       // 2: pop %rax; pop %rdi
    0x5e, 0x5a,       //    pop %rsi; pop %rdx
    0x41, 0x5a,       //    pop %r10
    0x41, 0x58,       //    pop %r8
    0x41, 0x59,       //    pop %r9
    0x59, 0x41, 0x5b, //    pop %rcx; pop %r11
    0xc2, 0x80, 0x00, //    ret $128           to the stub again, or back to the program
};

// What the stub pops for one call. Before it on the stack comes the list of addresses, ended by a
// zero, that receive the result of the call before.
struct step {
    uint64_t rax, args[6], rcx, r11, rip;
    char data[RED_ZONE_BYTES]; // skipped, and so in the red zone while the call is made
};

_Static_assert(sizeof(struct step) == SCRIPT_STEP_WORDS * 8, "struct script has room for these");

static size_t count_results(const struct inject_call *calls, size_t count)
{
    size_t results = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t arg = 0; arg < 6; arg++)
            results += calls[i].args[arg].kind == INJECT_RESULT;
    }
    return results;
}

static void append(struct script *script, const void *data, size_t bytes)
{
    memcpy(script->words + script->word_count, data, bytes);
    script->word_count += bytes / 8;
}

// Where the step of call @index lies: behind the earlier steps and their lists of addresses.
static uint64_t step_addr(const struct script *script, const struct inject_call *calls,
                          size_t count, size_t index)
{
    uint64_t addr = script->addr + index * (sizeof(struct step) + 8);
    for (size_t i = 0; i < count; i++) {
        for (const struct inject_arg *arg = calls[i].args; arg < calls[i].args + 6; arg++)
            addr += arg->kind == INJECT_RESULT && arg->value < index ? 8 : 0;
    }
    return addr;
}

static void append_call(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
                        size_t count, size_t index)
{
    struct step step = {.rax = (uint64_t)calls[index].number, .rip = stub_addr};
    for (size_t i = 0; i < 6; i++) {
        const struct inject_arg *arg = &calls[index].args[i];
        step.args[i] = arg->value;
        if (arg->kind == INJECT_RESULT)
            script->unknown_args[index] |= 1U << i;
        if (arg->kind == INJECT_DATA) {
            assert(arg->value <= sizeof(step.data));
            memcpy(step.data, arg->data, arg->value);
            step.args[i] = script->addr + script->word_count * 8 + offsetof(struct step, data);
        }
    }
    append(script, &step, sizeof(step));

    struct seccomp_data *call = &script->calls[index];
    script->names[index] = calls[index].name;
    script->call_count = index + 1;
    call->nr = (int)step.rax;
    call->arch = AUDIT_ARCH_X86_64;
    call->instruction_pointer = stub_addr + SYSCALL_INSN_BYTES;
    memcpy(call->args, step.args, sizeof(step.args));

    for (size_t later = index + 1; later < count; later++) {
        for (size_t i = 0; i < 6; i++) {
            const struct inject_arg *arg = &calls[later].args[i];
            if (arg->kind == INJECT_RESULT && arg->value == index)
                script->words[script->word_count++] =
                    step_addr(script, calls, count, later) + offsetof(struct step, args) + i * 8;
        }
    }
    script->words[script->word_count++] = 0;
}

void script_build_final(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
                        size_t count, uint64_t end_addr)
{
    script->addr = end_addr - count * (sizeof(struct step) + 8) - 8;
    script->words[script->word_count++] = 0;
    for (size_t i = 0; i < count; i++)
        append_call(script, stub_addr, calls, count, i);
}

void script_build(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
                  size_t count, const struct user_regs_struct *regs)
{
    // The last step skips the thread's own red zone, and so ends at its stack pointer.
    script->addr =
        regs->rsp - (count + 1) * sizeof(struct step) - (count + count_results(calls, count)) * 8;
    for (size_t i = 0; i < count; i++)
        append_call(script, stub_addr, calls, count, i);

    struct user_regs_struct r = x86_syscall_rewound(*regs);
    struct step resume = {r.rax, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}, r.rcx, r.r11, r.rip, ""};
    append(script, &resume, offsetof(struct step, data));

    const struct seccomp_data *call = &script->calls[0];
    r.orig_rax = (unsigned long long)-1; // or the kernel would restart the interrupted call here
    r.rax = (unsigned long long)call->nr;
    r.rdi = call->args[0];
    r.rsi = call->args[1];
    r.rdx = call->args[2];
    r.r10 = call->args[3];
    r.r8 = call->args[4];
    r.r9 = call->args[5];
    r.rip = stub_addr;
    r.rsp = script->addr + sizeof(struct step);
    script->first = r;
}
