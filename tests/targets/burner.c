// Uses CPU time in known shares: in two functions, in threads, and in code that it makes itself.
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "target.h"

#define NS_PER_MS 1000000L

static long cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) void burn_until(long end_ns)
{
    while (cpu_ns() < end_ns) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
    }
}

// They end at set readings of the clock, so that running over does not add up.
static NOINLINE void seventy(long end_ns)
{
    burn_until(end_ns);
    keep((void *)70);
}

static NOINLINE void thirty(long end_ns)
{
    burn_until(end_ns);
    keep((void *)30);
}

static void split(long ms)
{
    long start_ns = cpu_ns();
    for (long at = 0; at < ms; at += 100) {
        seventy(start_ns + (at + 70) * NS_PER_MS);
        thirty(start_ns + (at + 100) * NS_PER_MS);
    }
}

static pthread_barrier_t go;

static NOINLINE void *work(void *name)
{
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&go);
    burn_until(cpu_ns() + 300 * NS_PER_MS);
    return NULL;
}

static NOINLINE void called_by_jit(long ms)
{
    burn_until(cpu_ns() + ms * NS_PER_MS);
}

// push rbp; mov rbp, rsp; call rsi; pop rbp; ret. Without the move, rbp is left as rubbish.
static NOINLINE void run_jit(long ms, bool keeps_frame)
{
    static const uint8_t framed[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
    static const uint8_t bare[] = {0x55, 0x48, 0x89, 0xfd, 0xff, 0xd6, 0x5d, 0xc3};
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(code != MAP_FAILED);
    memcpy(code, keeps_frame ? framed : bare, sizeof(framed));

    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    REQUIRE(map);
    fprintf(map, "%lx 8 replaced\nrubbish\n%lx 8 JS:%s \033[2J\n", (long)code, (long)code,
            keeps_frame ? "framed" : "bare");
    fclose(map);
    ((void (*)(long, void (*)(long)))code)(ms, called_by_jit);
    keep(code);
}

static NOINLINE void in_child(void)
{
    burn_until(cpu_ns() + 100 * NS_PER_MS);
    _exit(0);
}

int main(void)
{
    pthread_t early, late;
    pthread_barrier_init(&go, NULL, 3);
    REQUIRE(pthread_create(&early, NULL, work, "early") == 0);
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "split")) {
            split(number);
        } else if (IS(command, "threads")) {
            REQUIRE(pthread_create(&late, NULL, work, "late") == 0);
            pthread_barrier_wait(&go);
            pthread_join(early, NULL);
            pthread_join(late, NULL);
        } else if (IS(command, "fork")) {
            if (fork() == 0)
                in_child();
            wait(NULL);
        } else {
            run_jit(number, IS(command, "jit"));
        }
        reply("ok");
    }
}
