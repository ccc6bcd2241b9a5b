// "fork" starts a worker, and "spawn" one that becomes another program. "leak N" has every worker
// leak N blocks, and "reap" ends them all. With an argument it leaks that many and exits with 7.
#include <sys/wait.h>

#include "target.h"

#define MAX_WORKERS 8
#define BLOCK_BYTES 200

static struct {
    int to, from;
    pid_t pid;
} workers[MAX_WORKERS];
static size_t worker_count;

static NOINLINE void leak_here(long count)
{
    while (count-- > 0)
        keep(calloc(1, BLOCK_BYTES));
}

__attribute__((constructor)) static void before_main(void)
{
    keep(malloc(33));
}

static void work(void)
{
    for (long count; read(STDIN_FILENO, &count, sizeof(count)) > 0 && count >= 0; reply("%s", ""))
        leak_here(count);
    _exit(0);
}

static pid_t start_worker(bool becomes_another)
{
    int to[2], from[2];
    REQUIRE(worker_count < MAX_WORKERS && pipe(to) == 0 && pipe(from) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(to[0], STDIN_FILENO);
        dup2(from[1], STDOUT_FILENO);
        if (becomes_another)
            execl("./helper", "helper", "work", NULL);
        work();
    }
    workers[worker_count].to = to[1];
    workers[worker_count].from = from[0];
    return workers[worker_count++].pid = pid;
}

static long tell_all(long count)
{
    char byte;
    for (size_t i = 0; i < worker_count; i++) {
        REQUIRE(write(workers[i].to, &count, sizeof(count)) > 0);
        REQUIRE(count < 0 ? waitpid(workers[i].pid, NULL, 0) > 0
                          : read(workers[i].from, &byte, 1) > 0);
    }
    return count * BLOCK_BYTES;
}

int main(int argc, char **argv)
{
    if (argc > 1 && IS(argv[1], "work"))
        work();
    if (argc > 1) {
        leak_here(strtol(argv[1], NULL, 10));
        reply("its own output");
        return 7;
    }
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "fork") || IS(command, "spawn"))
            reply("%d", start_worker(IS(command, "spawn")));
        else
            reply("%ld", tell_all(IS(command, "reap") ? -1 : number));
    }
}
