// Coroutines that a signal handler suspends in mid-call, as a preempting scheduler does. Their
// stacks lie in one mapping, parted by guard regions where the kernel has those.
//
// "suspend N" has one stop at each of the first N instructions of calls to the allocator, the
// gate's included, and "suspend-pool N" does the same for pool_get(). "resume" lets them all
// finish.
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "target.h"

#define STACK_BYTES 65536L
#define MAX_TASKS 1024
#define PROLOGUE_BYTES 28
#define TRAP_FLAG 0x100
#define GUARD_INSTALL 102

// No one instruction of it can give way to a jump, and no padding is near.
char pool[1 << 20], *pool_next = pool;
void *pool_get(size_t bytes);
__asm__(".pushsection .text; .fill 256, 1, 0xf4; .globl pool_get; .type pool_get, @function\n"
        "pool_get: .cfi_startproc; neg %rdi; neg %rdi; mov pool_next(%rip), %rax\n"
        "add %rdi, pool_next(%rip); ret; .cfi_endproc; .size pool_get, . - pool_get\n"
        ".fill 256, 1, 0xf4; .popsection");

static ucontext_t scheduler, tasks[MAX_TASKS];
static long task_count, finished, steps_left;
static char *stacks, *entry;
static bool has_entered;

static void on_step(int signal __attribute__((unused)), siginfo_t *info __attribute__((unused)),
                    void *context)
{
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    char *pc = (char *)regs[REG_RIP];
    Dl_info file;
    has_entered |= pc == entry;
    bool is_early = (pc >= entry && pc < entry + PROLOGUE_BYTES) || !dladdr(pc, &file);
    if (!has_entered || (is_early && steps_left--))
        return;
    regs[REG_EFL] &= ~TRAP_FLAG;
    if (is_early)
        swapcontext(&tasks[task_count++], &scheduler);
}

static void call_stepping(void)
{
    void *(*function)(size_t, size_t) = (void *)entry;
    bool frees = entry == (char *)free;
    size_t argument = frees ? (size_t)malloc(50) : 50;
    has_entered = false;
    __asm__ volatile("sub $128, %%rsp; pushf; orl %0, (%%rsp); popf; add $128, %%rsp"
                     :
                     : "i"(TRAP_FLAG)
                     : "memory");
    char *block = function(argument, 1);
    if (!frees)
        keep(memset(block, 1, 50));
    finished++;
}

static long suspend(void *function, long count)
{
    static long stacks_used;
    for (long steps = 0; steps < count; steps++) {
        ucontext_t context;
        char *stack = stacks + STACK_BYTES * stacks_used++;
        REQUIRE(stacks_used <= MAX_TASKS);
        madvise(stack, 4096, GUARD_INSTALL);
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = stack + 4096, .ss_size = STACK_BYTES - 4096};
        context.uc_link = &scheduler;
        makecontext(&context, call_stepping, 0);
        entry = function;
        steps_left = steps;
        swapcontext(&scheduler, &context);
    }
    return task_count;
}

static long resume(void)
{
    for (finished = 0; task_count;)
        swapcontext(&scheduler, &tasks[--task_count]);
    return finished;
}

int main(void)
{
    stacks = mmap(NULL, MAX_TASKS * STACK_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    free(keep(malloc(1)));
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "suspend"))
            suspend(malloc, number), suspend(free, number), suspend(calloc, number);
        reply("%ld", IS(command, "resume")         ? resume()
                     : IS(command, "suspend-pool") ? suspend(pool_get, number)
                                                   : task_count);
    }
}
