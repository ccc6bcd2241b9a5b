#include "process/inject.h"

#include <assert.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "process/seccomp.h"
#include "x86/syscall.h"

#define RED_ZONE_BYTES 128
#define SYSCALL_INSN_BYTES 2
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define CALL_DEADLINE_NS (2 * NS_PER_S)
#define MAX_STEPS (INJECT_MAX_CALLS + 1)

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

struct script {
    uint64_t words[MAX_STEPS * (sizeof(struct step) / 8 + 7) + sizeof(struct step) / 8];
    size_t word_count;
    uint64_t addr;
    struct user_regs_struct first; // registers for the first call
    struct seccomp_data calls[MAX_STEPS];
    unsigned unknown_args[MAX_STEPS];
};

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

static void script_build(struct script *script, uint64_t stub_addr, const struct inject_call *calls,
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

// A coroutine's or a signal stack may end just below the stack pointer, with live data beyond.
static bool has_own_stack(const struct pause *pause, const struct user_regs_struct *regs)
{
    const struct mapping *stack = maps_find(&pause->maps, regs->rsp);
    if (!stack || !stack->writable || regs->rsp - stack->start < sizeof(struct script))
        return false;
    return strcmp(stack->path, "[stack]") == 0 ||
           (regs->rsp < regs->fs_base && regs->fs_base < stack->end && !*stack->path);
}

static struct error *check_allowed(const struct process *process, pid_t tid,
                                   const struct script *script, const struct inject_call *calls,
                                   size_t count)
{
    struct process_status status;
    TRY(process_read_status(process, tid, &status));
    if (status.shadow_stack)
        return error_new(ERR_UNSAFE, "it runs with a shadow stack");
    if (status.seccomp_mode == SECCOMP_MODE_DISABLED)
        return NULL;

    AUTO(seccomp_free) seccomp_filters filters = {0};
    TRY(seccomp_read(tid, &filters));
    VEC_FOREACH (filter, &filters) {
        for (size_t i = 0; i < count; i++) {
            if (!seccomp_allows(filter, &script->calls[i], script->unknown_args[i]))
                return error_new(ERR_UNSAFE, "its seccomp filter forbids %s", calls[i].name);
        }
    }
    return NULL;
}

// Running other code makes the kernel forget that the thread was inside a restartable sequence,
// which the stop has interrupted. So abort the sequence here, as the kernel would have.
static struct error *abort_rseq(const struct process *process, struct paused_thread *thread)
{
    struct __ptrace_rseq_configuration config = {0};
    if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(config), &config) < 0 ||
        !config.rseq_abi_pointer)
        return NULL;

    uint64_t section_addr;
    struct rseq_cs section;
    TRY(process_read(process, config.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
                     &section_addr, sizeof(section_addr)));
    if (!section_addr)
        return NULL;
    TRY(process_read(process, section_addr, &section, sizeof(section)));
    if (thread->regs.rip - section.start_ip < section.post_commit_offset)
        thread->regs.rip = section.abort_ip;
    return NULL;
}

static struct error *run_to_syscall_stop(const struct pause *pause, pid_t tid)
{
    uint64_t deadline_ns = clock_now_ns() + CALL_DEADLINE_NS;
    for (long signal = 0;;) {
        int status;
        if (ptrace(PTRACE_SYSCALL, tid, NULL, signal) != 0)
            return error_new(ERR_GONE, "thread %d has exited", tid);
        TRY(pause_wait(pause, tid, deadline_ns, &status));
        if (status == SYSCALL_STOP)
            return NULL;
        // SIGSTOP cannot be blocked. Delivered now, it takes hold again when we detach.
        signal = status >> 8 ? 0 : status;
    }
}

// A failure here leaves the thread in the stub, which it finishes by itself once detached.
static struct error *drive(struct pause *pause, const struct paused_thread *thread,
                           const struct script *script, struct inject_call *calls, size_t count)
{
    // Signals wait until the thread is itself again, so that they interrupt what they would have.
    uint64_t all_signals = UINT64_MAX;
    TRY(pause_store_registers(&(struct paused_thread){thread->tid, script->first}));
    if (ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(all_signals), &all_signals) != 0)
        return error_os(errno, "cannot block the signals of thread %d", thread->tid);

    for (size_t i = 0; i < count; i++) {
        struct user_regs_struct regs;
        TRY(run_to_syscall_stop(pause, thread->tid));
        TRY(run_to_syscall_stop(pause, thread->tid));
        if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &regs) != 0)
            return error_new(ERR_GONE, "thread %d has exited", thread->tid);
        calls[i].result = (int64_t)regs.rax;
    }
    return pause_store_registers(thread);
}

struct error *inject_run(struct pause *pause, uint64_t stub_addr, struct inject_call *calls,
                         size_t count)
{
    const struct process *process = pause->process;
    struct paused_thread *thread = NULL;
    VEC_FOREACH (candidate, &pause->threads) {
        if (!thread && has_own_stack(pause, &candidate->regs))
            thread = candidate;
    }
    if (!thread)
        return error_new(ERR_UNSAFE, "none of its threads has a stack with room to spare");
    TRY(abort_rseq(process, thread));

    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) != 0)
        return error_os(errno, "cannot read the signal mask of thread %d", thread->tid);

    assert(count <= INJECT_MAX_CALLS);
    struct inject_call all[MAX_STEPS];
    memcpy(all, calls, count * sizeof(*calls));
    all[count] = (struct inject_call){
        .name = "rt_sigprocmask",
        .number = SYS_rt_sigprocmask,
        .args = {INJECT_NUMBER(SIG_SETMASK), INJECT_COPY_OF(mask), INJECT_NUMBER(0),
                 INJECT_NUMBER(sizeof(mask))},
    };

    struct script script = {0};
    script_build(&script, stub_addr, all, count + 1, &thread->regs);
    TRY(check_allowed(process, thread->tid, &script, all, count + 1));

    // Unlike process_write(), this respects page protection.
    size_t bytes = script.word_count * 8;
    struct iovec from = {script.words, bytes}, to = {(void *)script.addr, bytes};
    if (process_vm_writev(thread->tid, &from, 1, &to, 1, 0) != (ssize_t)bytes)
        return error_new(ERR_UNSAFE, "the stack of thread %d cannot be written", thread->tid);
    TRY(process_write(process, stub_addr, inject_stub, sizeof(inject_stub)));

    TRY(drive(pause, thread, &script, all, count + 1));
    memcpy(calls, all, count * sizeof(*calls));
    return NULL;
}
