// Works on stacks that are all but full, with data of its own just below each: a coroutine's in a
// local array, one in a pool, a thread's and a signal handler's. The first argument names the one
// for the main thread. "check" waits for each to go on, and answers with how many bytes have
// changed.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "target.h"

#define STACK_BYTES 65536
#define FILLING 0xa5
#define ROOM_TO_SLEEP 16 // below the red zone
#define ROOM_TO_ALLOCATE 1024

struct place {
    unsigned char data[16384];
    char stack[STACK_BYTES];
} __attribute__((aligned(64)));

struct task {
    const char *name;
    void (*start)(void);
    struct place *_Atomic place;
    atomic_long rounds;
};

static __thread struct task *own_task;

static NOINLINE void allocate(void)
{
    free(keep(realloc(keep(calloc(1, 100)), 5000)));
    free(keep(malloc(100)));
}

// libc's wrapper would need more room.
static inline __attribute__((always_inline)) void sleep_briefly(void)
{
    static const struct timespec time = {.tv_nsec = 1000000};
    long result = SYS_nanosleep;
    __asm__ volatile("syscall" : "+a"(result) : "D"(&time), "S"(0) : "rcx", "r11", "memory");
}

static NOINLINE void work_with_room(const char *low, size_t room)
{
    keep(__builtin_alloca((size_t)((char *)__builtin_frame_address(0) - low) - room - 64));
    if (room == ROOM_TO_ALLOCATE)
        allocate();
    else
        sleep_briefly();
}

static void work(void)
{
    for (struct task *task = own_task;; task->rounds++) {
        work_with_room(task->place->stack, ROOM_TO_ALLOCATE);
        work_with_room(task->place->stack, 128 + ROOM_TO_SLEEP);
    }
}

// The first calls of a thread go much deeper than the rest.
static struct place *take(struct place *place)
{
    allocate();
    memset(place->data, FILLING, sizeof(place->data));
    own_task->place = place;
    return place;
}

static void run_coroutine(struct place *place)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = take(place)->stack, .ss_size = STACK_BYTES};
    makecontext(&context, work, 0);
    setcontext(&context);
}

static void in_array(void)
{
    struct place place;
    run_coroutine(&place);
}

static void in_pool(void)
{
    run_coroutine((struct place *)aligned_alloc(64, 3 * sizeof(struct place)) + 1);
}

static void handle(int signal __attribute__((unused)))
{
    work();
}

static void in_handler(void)
{
    struct place place;
    sigaltstack(&(stack_t){.ss_sp = take(&place)->stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static struct place given;

static void in_thread(void)
{
    take(&given);
    work();
}

static struct task tasks[] = {{"array", in_array, NULL, 0},
                              {"pool", in_pool, NULL, 0},
                              {"handler", in_handler, NULL, 0},
                              {"thread", in_thread, NULL, 0}};
#define TASKS_END (tasks + sizeof(tasks) / sizeof(tasks[0]))

static void *start(void *task)
{
    own_task = task;
    own_task->start();
    return NULL;
}

static void *serve(void *unused)
{
    for (long number, changed = 0; next_command(&number); reply("%ld", changed), changed = 0) {
        for (struct task *task = tasks; task < TASKS_END; task++) {
            for (long before = task->rounds; task->rounds == before;)
                usleep(1000);
            for (size_t i = 0; i < sizeof(given.data); i++)
                changed += task->place->data[i] != FILLING;
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    pthread_t thread;
    pthread_attr_t on_given;
    pthread_attr_init(&on_given);
    pthread_attr_setstack(&on_given, given.stack, STACK_BYTES);
    struct task *on_main = NULL;
    for (struct task *task = tasks; task < TASKS_END; task++) {
        if (IS(argv[1], task->name))
            on_main = task;
        else
            pthread_create(&thread, task->start == in_thread ? &on_given : NULL, start, task);
    }
    REQUIRE(on_main && on_main->start != in_thread);
    pthread_create(&thread, NULL, serve, NULL);
    start(on_main);
}
