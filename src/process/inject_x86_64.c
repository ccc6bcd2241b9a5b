#include "process/inject.h"

#include <assert.h>
#include <errno.h>
#include <linux/rseq.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "process/script.h"
#include "process/seccomp.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define GO_THREAD_OFFSET 48 // of g.m, whose first word is the goroutine of its system stack
#define CALL_DEADLINE_NS (2 * NS_PER_S)
#define CLONE_DEADLINE_NS (120 * NS_PER_S) // it takes 20 ms a GiB

/** The thread that makes the calls, and its script. */
struct injection {
    const struct process *process;
    struct paused_thread *thread;
    uint64_t stub_addr;
    struct script script;
};

// Or 0, if it cannot be read.
static uint64_t read_word(const struct process *process, uint64_t addr)
{
    uint64_t word = 0;
    return error_failed(process_read(process, addr, &word, sizeof(word))) ? 0 : word;
}

// The threads that Go makes have their stacks in its heap, among the goroutines'. The word below
// the thread pointer leads to what the thread runs, which starts with the bounds of its stack.
static bool is_on_go_system_stack(const struct process *process,
                                  const struct user_regs_struct *regs)
{
    uint64_t running = read_word(process, regs->fs_base - 8), low = read_word(process, running);
    uint64_t thread = read_word(process, running + GO_THREAD_OFFSET);
    return running && read_word(process, thread) == running && regs->rsp > low &&
           regs->rsp - low > 2 * sizeof((struct script){0}.words) &&
           regs->rsp < read_word(process, running + 8);
}

// A coroutine's or a signal stack may end just below the stack pointer, with live data beyond.
static bool has_own_stack(const struct pause *pause, const struct user_regs_struct *regs)
{
    const struct mapping *stack = maps_find(&pause->maps, regs->rsp);
    if (!stack || !stack->writable || regs->rsp - stack->start < sizeof(struct script))
        return false;
    if (strcmp(stack->path, "[stack]") == 0)
        return true;

    // A C library's thread pointer points to itself, and lies just above the thread's stack.
    if (read_word(pause->process, regs->fs_base) != regs->fs_base)
        return is_on_go_system_stack(pause->process, regs);
    return regs->rsp < regs->fs_base && regs->fs_base < stack->end && !stack->inode;
}

static struct error *check_allowed(const struct injection *injection, const struct script *script)
{
    struct process_status status;
    TRY(process_read_status(injection->process, injection->thread->tid, &status));
    if (status.shadow_stack)
        return error_new(ERR_UNSAFE, "it runs with a shadow stack");
    if (status.seccomp_mode == SECCOMP_MODE_DISABLED)
        return NULL;

    AUTO(seccomp_free) seccomp_filters filters = {0};
    TRY(seccomp_read(injection->thread->tid, &filters));
    VEC_FOREACH (filter, &filters) {
        for (size_t i = 0; i < script->call_count; i++) {
            if (!seccomp_allows(filter, &script->calls[i], script->unknown_args[i]))
                return error_new(ERR_UNSAFE, "its seccomp filter forbids %s", script->names[i]);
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

// *@ret_child is set if the thread makes one on the way.
static struct error *run_to_syscall_stop(const struct process *process, pid_t tid,
                                         uint64_t patience_ns, pid_t *ret_child)
{
    uint64_t deadline_ns = clock_now_ns() + patience_ns;
    for (long signal = 0;;) {
        int status;
        if (ptrace(PTRACE_SYSCALL, tid, NULL, signal) != 0)
            return error_new(ERR_GONE, "thread %d has exited", tid);
        TRY(pause_wait(process, tid, deadline_ns, &status));
        if (status == SYSCALL_STOP)
            return NULL;

        unsigned long child;
        if (status >> 8 == PTRACE_EVENT_CLONE && ptrace(PTRACE_GETEVENTMSG, tid, NULL, &child) == 0)
            *ret_child = (pid_t)child;
        // SIGSTOP cannot be blocked. Delivered now, it takes hold again when we detach.
        signal = status >> 8 ? 0 : status;
    }
}

static struct error *step(const struct process *process, pid_t tid, uint64_t patience_ns,
                          pid_t *ret_child, int64_t *ret_result)
{
    struct user_regs_struct regs;
    TRY(run_to_syscall_stop(process, tid, patience_ns, ret_child));
    TRY(run_to_syscall_stop(process, tid, patience_ns, ret_child));
    if (ptrace(PTRACE_GETREGS, tid, NULL, &regs) != 0)
        return error_new(ERR_GONE, "thread %d has exited", tid);
    *ret_result = (int64_t)regs.rax;
    return NULL;
}

struct error *inject_step(const struct process *process, pid_t tid, int64_t *ret_result)
{
    pid_t child;
    return step(process, tid, CALL_DEADLINE_NS, &child, ret_result);
}

static struct error *choose_thread(struct injection *injection, struct pause *pause)
{
    VEC_FOREACH (thread, &pause->threads) {
        if (has_own_stack(pause, &thread->regs)) {
            injection->thread = thread;
            return abort_rseq(pause->process, thread);
        }
    }
    return error_new(ERR_UNSAFE, "none of its threads has a stack with room to spare");
}

// The script is @calls, and then one that gives the thread its signal mask back.
static struct error *build(struct injection *injection, const struct inject_call *calls,
                           size_t count)
{
    uint64_t mask;
    pid_t tid = injection->thread->tid;
    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) != 0)
        return error_os(errno, "cannot read the signal mask of thread %d", tid);

    assert(count <= INJECT_MAX_CALLS);
    struct inject_call all[SCRIPT_MAX_CALLS];
    memcpy(all, calls, count * sizeof(*calls));
    all[count] = INJECT_CALL(rt_sigprocmask, INJECT_NUMBER(SIG_SETMASK), INJECT_COPY_OF(mask),
                             INJECT_NUMBER(0), INJECT_NUMBER(sizeof(mask)));

    injection->script = (struct script){0};
    script_build(&injection->script, injection->stub_addr, all, count + 1,
                 &injection->thread->regs);
    return check_allowed(injection, &injection->script);
}

// Unlike process_write(), this respects page protection.
static struct error *write_script(const struct injection *injection, struct script *script)
{
    size_t bytes = script->word_count * 8;
    struct iovec from = {script->words, bytes}, to = {(void *)script->addr, bytes};
    pid_t tid = injection->thread->tid;
    if (process_vm_writev(tid, &from, 1, &to, 1, 0) != (ssize_t)bytes)
        return error_new(ERR_UNSAFE, "the stack of thread %d cannot be written", tid);
    return NULL;
}

// After this a failure leaves the thread in the stub, which it finishes by itself once detached.
static struct error *enter(struct injection *injection, struct user_regs_struct regs)
{
    pid_t tid = injection->thread->tid;
    TRY(write_script(injection, &injection->script));
    TRY(process_write(injection->process, injection->stub_addr, inject_stub, sizeof(inject_stub)));
    TRY(pause_store_registers(&(struct paused_thread){tid, regs}));

    // Signals wait until the thread is itself again, so that they interrupt what they would have.
    uint64_t all_signals = UINT64_MAX;
    if (ptrace(PTRACE_SETSIGMASK, tid, sizeof(all_signals), &all_signals) != 0)
        return error_os(errno, "cannot block the signals of thread %d", tid);
    return NULL;
}

static struct error *leave(const struct injection *injection)
{
    int64_t result;
    TRY(inject_step(injection->process, injection->thread->tid, &result));
    return pause_store_registers(injection->thread);
}

struct error *inject_run(struct pause *pause, uint64_t stub_addr, struct inject_call *calls,
                         size_t count)
{
    struct injection injection = {.process = pause->process, .stub_addr = stub_addr};
    TRY(choose_thread(&injection, pause));
    TRY(build(&injection, calls, count));
    TRY(enter(&injection, injection.script.first));
    for (size_t i = 0; i < count; i++)
        TRY(inject_step(pause->process, injection.thread->tid, &calls[i].result));
    return leave(&injection);
}

struct error *inject_clone(struct pause *pause, uint64_t stub_addr, const struct inject_call *calls,
                           size_t count, const struct inject_call *reap, struct inject_child *ret)
{
    struct injection injection = {.process = pause->process, .stub_addr = stub_addr};
    TRY(choose_thread(&injection, pause));
    pid_t tid = ret->maker_tid = injection.thread->tid;

    // The child gets a stack pointer, and so a script, of its own. It lies below the parent's,
    // whose place is the same for any one call.
    struct script child = {0};
    TRY(build(&injection, reap, 1));
    script_build_final(&child, stub_addr, calls, count, injection.script.addr);
    TRY(check_allowed(&injection, &child));
    TRY(build(&injection,
              &INJECT_CALL(clone, INJECT_NUMBER(CLONE_FILES), INJECT_NUMBER(child.addr)), 1));
    if (ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)) !=
        0)
        return error_os(errno, "cannot follow the children of thread %d", tid);

    // A signal handler would overwrite the child's script. So until signals are blocked, the thread
    // is set to skip the clone.
    struct user_regs_struct skipping = injection.script.first;
    skipping.rip += SYSCALL_INSN_BYTES;
    TRY(enter(&injection, skipping));
    TRY(write_script(&injection, &child));
    TRY(pause_store_registers(&(struct paused_thread){tid, injection.script.first}));

    int64_t result;
    TRY(step(pause->process, tid, CLONE_DEADLINE_NS, &ret->pid, &result));
    TRY(leave(&injection));
    if (result < 0)
        return error_new(ERR_UNSAFE, "clone fails in it: %s", strerror((int)-result));
    return NULL;
}
