// Allocates at the end of stacks that are hard to walk.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "target.h"

static volatile sig_atomic_t alarmed;

static NOINLINE int compare(const void *a, const void *b)
{
    keep(malloc(1));
    return a < b;
}

static NOINLINE void through_library(void)
{
    int items[2] = {0};
    qsort(items, 2, sizeof(*items), compare);
    keep(items);
}

static NOINLINE void handler(int signal)
{
    keep(malloc(2));
    alarmed = signal;
}

static NOINLINE void until_alarm(int flags)
{
    static char alternate[65536];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    alarmed = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    while (!alarmed)
        ;
}

static NOINLINE void below_alloca(void)
{
    keep(malloc(3));
}

// The pages of the array are never touched.
static NOINLINE void with_alloca(long bytes)
{
    _Alignas(64) char aligned[64];
    keep(aligned);
    keep(alloca((size_t)bytes));
    below_alloca();
    keep(aligned);
}

static NOINLINE void *in_thread(void *bytes)
{
    with_alloca((long)bytes);
    return keep(NULL);
}

// NOLINTNEXTLINE(misc-no-recursion)
static NOINLINE void recurse(long depth)
{
    if (depth)
        recurse(depth - 1);
    keep(depth ? NULL : malloc(4));
}

static inline __attribute__((always_inline)) void inner_inline(void)
{
    keep(malloc(5)); // INNER LINE
}

static inline __attribute__((always_inline)) void outer_inline(void)
{
    inner_inline(); // OUTER LINE
}

NOINLINE void exported(void);
static NOINLINE void hidden(void);

void exported(void)
{
    hidden();
    keep(NULL);
}

static void hidden(void)
{
    outer_inline(); // HIDDEN LINE
}

int main(void)
{
    for (long number;; reply("done")) {
        const char *command = next_command(&number);
        pthread_t thread;
        if (IS(command, "library"))
            through_library();
        else if (IS(command, "signal") || IS(command, "signal-stack"))
            until_alarm(IS(command, "signal") ? 0 : SA_ONSTACK);
        else if (IS(command, "alloca"))
            with_alloca(number);
        else if (IS(command, "recurse"))
            recurse(number);
        else if (IS(command, "inline"))
            exported();
        else if (pthread_create(&thread, NULL, in_thread, (void *)number) == 0)
            pthread_join(thread, NULL);
    }
}
