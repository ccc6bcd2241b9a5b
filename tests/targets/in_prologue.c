// "enter N" calls malloc, and lets a signal interrupt it after N instructions. The handler waits
// for one more command before it returns into them.
#include <signal.h>
#include <ucontext.h>

#include "target.h"

#define TRAP_FLAG 0x100

static volatile long steps_left;
static volatile bool inside;

static void on_step(int signal __attribute__((unused)), siginfo_t *info __attribute__((unused)),
                    void *context)
{
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    inside |= regs[REG_RIP] == (greg_t)malloc;
    if (!inside || steps_left--)
        return;

    long ignored;
    regs[REG_EFL] &= ~TRAP_FLAG;
    reply("at +%lld", regs[REG_RIP] - (greg_t)malloc);
    next_command(&ignored);
}

int main(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    free(keep(malloc(1)));
    for (long steps;; reply("returned")) {
        next_command(&steps);
        steps_left = steps;
        inside = false;
        __asm__ volatile("pushf; orl %0, (%%rsp); popf" : : "i"(TRAP_FLAG) : "memory");
        char *block = malloc(100);
        REQUIRE(block);
        free(keep(memset(block, 1, 100)));
    }
}
