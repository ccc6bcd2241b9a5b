// Any command damages the heap, and calls the function that it names. As a crash handler does, it
// then answers with its backtrace, and waits.
#include <execinfo.h>
#include <signal.h>

#include "target.h"

static void *frames[32];

static void on_abort(int signal __attribute__((unused)))
{
    int count = backtrace(frames, 32);
    backtrace_symbols_fd(frames, count, STDERR_FILENO);
    reply("crashed");
    pause();
}

NOINLINE void culprit(const char *command);
NOINLINE void culprit(const char *command)
{
    size_t *block = keep(malloc(5000));
    block[5000 / sizeof(*block)] = ~0UL;
    keep(block);
    keep(IS(command, "malloc")   ? malloc(100000)
         : IS(command, "calloc") ? calloc(1, 100000)
                                 : realloc(keep(NULL), 100000));
}

int main(void)
{
    long number;
    backtrace(frames, 1);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort}, NULL);
    culprit(next_command(&number));
    return keep(NULL) != NULL;
}
