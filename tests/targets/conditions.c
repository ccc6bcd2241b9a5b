// Preloaded into a target, it puts that in the condition that $CONDITION names.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "target.h"

#define SET_MDWE 65 // from Linux 6.3
#define MAX_FILTER_STEPS 1024

static void *idle(void *argument)
{
    pause();
    REQUIRE(!"woken");
    return argument;
}

static void *allocate(void *argument)
{
    free(keep(malloc(10)));
    return argument;
}

static void *churn_threads(void *argument)
{
    for (pthread_t thread;; usleep(100)) {
        REQUIRE(pthread_create(&thread, NULL, allocate, NULL) == 0);
        pthread_join(thread, NULL);
    }
    return argument;
}

static void *churn_libraries(void *argument)
{
    for (;; usleep(1000)) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        REQUIRE(library && dlclose(library) == 0);
    }
    return argument;
}

static int wait_to_be_killed(void *argument)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return idle(argument) != NULL;
}

// It sleeps uninterruptibly for as long as its child lives.
static void *get_stuck(void *argument)
{
    static char stack[65536];
    REQUIRE(clone(wait_to_be_killed, stack + sizeof(stack), CLONE_VFORK, NULL) > 0);
    return idle(argument);
}

static void start(void *(*function)(void *))
{
    pthread_t thread;
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 65536);
    REQUIRE(pthread_create(&thread, &small_stack, function, NULL) == 0);
}

static void add_filter(struct sock_filter *steps, size_t count)
{
    struct sock_fprog filter = {(unsigned short)count, steps};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

// MemoryDenyWriteExecute=yes, in both of the ways that systemd has.
static void deny_write_execute(void)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        UNLESS(BPF_JEQ, SYS_mprotect, 3),
        LOAD(args[2]),
        UNLESS(BPF_JSET, PROT_EXEC, 6),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
        UNLESS(BPF_JEQ, SYS_mmap, 4),
        LOAD(args[2]),
        UNLESS(BPF_JSET, PROT_EXEC, 2),
        UNLESS(BPF_JSET, PROT_WRITE, 1),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
        RETURN(SECCOMP_RET_ALLOW),
    };
    add_filter(steps, sizeof(steps) / sizeof(*steps));
    REQUIRE(prctl(SET_MDWE, 1, 0, 0, 0) == 0 || errno == EINVAL);
}

// SystemCallFilter=, with the calls' numbers.
static void allow_only(const char *numbers)
{
    struct sock_filter steps[MAX_FILTER_STEPS] = {LOAD(nr)};
    size_t count = 1;
    for (char *end; *numbers; numbers = end) {
        unsigned number = (unsigned)strtoul(numbers, &end, 10);
        REQUIRE(end > numbers && count + 3 < MAX_FILTER_STEPS);
        steps[count++] = (struct sock_filter)UNLESS(BPF_JEQ, number, 1);
        steps[count++] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    }
    steps[count++] = (struct sock_filter)RETURN(SECCOMP_RET_KILL_PROCESS);
    add_filter(steps, count);
}

static __attribute__((constructor)) void enter_condition(void)
{
    const char *condition = getenv("CONDITION");
    REQUIRE(condition);
    if (IS(condition, "crowded")) {
        for (int i = 0; i < 2000; i++)
            start(idle);
    } else if (IS(condition, "churning")) {
        start(churn_threads);
        start(churn_libraries);
    } else if (IS(condition, "stuck")) {
        start(get_stuck);
    } else {
        deny_write_execute();
        allow_only(condition);
    }
}
