// Leaks, churns and gets in heapsnap's way, on request.
// Given the number of a system call and a command, it runs that with the call forbidden.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "target.h"

#define BLOCK_BYTES 200
#define HELD_BLOCKS 1000
#define CACHED_BLOCKS 5000

static void *held[HELD_BLOCKS];

static NOINLINE long leak_here(long count)
{
    for (long i = 0; i < count; i++)
        keep(malloc(BLOCK_BYTES)); // LEAK LINE
    return count * BLOCK_BYTES;
}

static NOINLINE long leak_deep(long count)
{
    char frame[50000];
    keep(memset(frame, 0, sizeof(frame)));
    return (long)keep((void *)leak_here(count));
}

// Takes all the address space below the libraries, and their gaps, as MariaDB's buffer pool does.
static long reserve(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *lowest = mmap(NULL, 1L << 34, PROT_NONE, flags, -1, 0);
    REQUIRE(lowest != MAP_FAILED);
    while ((char *)mmap(NULL, 1 << 20, PROT_NONE, flags, -1, 0) > lowest)
        ;
    return 0;
}

static NOINLINE long churn(long count)
{
    for (long i = 0; i < count; i++)
        free(keep(malloc(64)));
    return count * 64;
}

static NOINLINE void hold(void)
{
    for (size_t i = 0; i < HELD_BLOCKS; i++)
        held[i] = keep(malloc(1000));
}

static void release(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(held[i]);
        held[i] = NULL;
    }
}

// Replaces each block of a cache twice.
static NOINLINE void turn_over(void)
{
    static void *cache[CACHED_BLOCKS];
    for (size_t i = 0; i < 2UL * CACHED_BLOCKS; i++) {
        free(cache[i / 2]);
        cache[i / 2] = keep(malloc(100));
        if (i % 10 == 0)
            usleep(1000);
    }
}

// Every 10 ms: a steady leak, and a cache that fills and is emptied again but for a few blocks.
static void drip(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        leak_here(2);
        if (round == rounds / 4)
            hold();
        if (round == rounds * 3 / 4)
            release(HELD_BLOCKS - 10);
        usleep(10000);
    }
}

static NOINLINE void sift(long count)
{
    for (long i = 0; i < 20 * count; i++) {
        void *block = keep(malloc(BLOCK_BYTES));
        if (i % 20)
            free(block);
    }
}

// Two functions keep the same, but one of them frees nineteen times as much.
static long seep(long rounds)
{
    long bytes = 0;
    for (long round = 0; round < rounds; round++) {
        bytes += leak_here(40);
        sift(40);
        usleep(1000);
    }
    return bytes;
}

// Slowly enough that no sample is lost.
static long leak_paced(long count)
{
    for (long done = 0; done < count; done += 1000) {
        leak_here(1000);
        usleep(2000);
    }
    return count * BLOCK_BYTES;
}

// Keeps its blocks in a list, until there are none to add.
static NOINLINE void hoard(long count)
{
    static void **head;
    for (long i = 1; i <= count; i++) {
        void **block = keep(malloc(sizeof(*block)));
        *block = head;
        head = block;
        if (i % 1000 == 0)
            usleep(2000);
    }
    while (!count && head) {
        void **next = *head;
        free(head);
        head = next;
    }
}

static int leak_in_child(long count)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < HELD_BLOCKS && held[i]; i++)
            free(keep(realloc(held[i], BLOCK_BYTES)));
        _exit(leak_here(count) + churn(count) == 0);
    }
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

// Returns the PID of a grandchild that waits, and whose parent has exited.
static long leave_orphan(void)
{
    pid_t *orphan =
        mmap(NULL, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        pid_t pid = fork();
        if (pid == 0)
            pause();
        *orphan = pid;
        _exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
    return *orphan;
}

static void forbid(unsigned number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(code) / sizeof(code[0]), code};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

// What an entry point's first bytes are at this moment, as one number.
static unsigned long entry_bytes(void)
{
    const void *functions[] = {malloc, free, calloc, realloc, posix_memalign};
    unsigned long sum = 0;
    for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++) {
        for (size_t at = 0; at < 24; at++)
            sum = sum * 131 + ((const volatile unsigned char *)functions[i])[at];
    }
    return sum;
}

static bool try_malloc(long mib)
{
    void *block = keep(malloc((size_t)mib << 20));
    free(block);
    return block != NULL;
}

// Maps pages until that fails, and unmaps the last @spare. Returns how many it could map.
static long leave_mappings(long spare)
{
    void *last[8];
    long count = 0;
    for (void *page;
         (page = mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED;)
        last[count++ % spare] = page;
    for (long i = 0; i < spare && i < count; i++)
        munmap(last[i], 4096);
    return count;
}

// From now on a system call raises SIGSYS, unless libc makes it.
static int dispatch_calls(void)
{
    Dl_info libc;
    REQUIRE(dladdr(stderr, &libc));
    return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, libc.dli_fbase,
                 (char *)stderr - (char *)libc.dli_fbase, NULL);
}

static long run(const char *command, long number)
{
    if (IS(command, "leak"))
        return leak_here(number);
    if (IS(command, "leak-deep"))
        return leak_deep(number);
    if (IS(command, "leak-paced"))
        return leak_paced(number);
    if (IS(command, "seep"))
        return seep(number);
    if (IS(command, "churn"))
        return churn(number);
    if (IS(command, "fork"))
        return leak_in_child(number);
    if (IS(command, "orphan"))
        return leave_orphan();
    if (IS(command, "entry-bytes"))
        return (long)entry_bytes();
    if (IS(command, "try"))
        return try_malloc(number);
    if (IS(command, "spare-mappings"))
        return leave_mappings(number);
    if (IS(command, "dispatch"))
        return dispatch_calls();
    if (IS(command, "reserve"))
        return reserve();
    if (IS(command, "mlockall"))
        return mlockall(MCL_CURRENT | MCL_FUTURE);
    if (IS(command, "no-more-files"))
        return setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});

    if (IS(command, "hold"))
        hold();
    else if (IS(command, "release"))
        release(HELD_BLOCKS);
    else if (IS(command, "hoard") || IS(command, "unhoard"))
        hoard(number);
    else if (IS(command, "turn"))
        turn_over();
    else if (IS(command, "drip"))
        drip(number);
    else if (IS(command, "forbid"))
        forbid((unsigned)number);
    else if (IS(command, "rename"))
        prctl(PR_SET_NAME, "a/\033[2Jb\nc");
    else if (IS(command, "exec"))
        execlp("cat", "cat", NULL);
    else
        exit(0);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        forbid((unsigned)strtoul(argv[1], NULL, 10));
        execv(argv[2], argv + 2);
    }
    for (long number;;) {
        const char *command = next_command(&number);
        if (IS(command, "spin")) {
            reply("spinning");
            for (;;)
                churn(1000);
        }
        reply("%ld", run(command, number));
    }
}
