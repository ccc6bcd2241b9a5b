// Each command keeps or loses 100 blocks in some way that could mislead a search for pointers.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "target.h"

// musl lacks these, so the ways that need them are not for it.
#ifndef __GLIBC__
#define getcontext(context) (keep(context), abort())
#define makecontext(...) abort()
#define swapcontext(from, to) (keep(from), abort())
#define mallopt(...) abort()
#define malloc_trim(...) abort()
#endif

#define COUNT 100
#define PAGE 4096UL
#define STACK (64 * PAGE)

static uint64_t words[2 * COUNT];
static pthread_barrier_t ready;

static uint64_t make(void)
{
    return (uint64_t)keep(calloc(1, 104));
}

static void *map(size_t bytes, int flags, int fd)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static void keep_packed(void)
{
    for (size_t i = 0; i < COUNT; i++)
        memcpy((char *)keep(words) + 3 + i * 11, &(uint64_t){make()}, 8);
}

static void keep_tagged(void)
{
    for (uint64_t i = 0; i < COUNT; i++)
        words[i] = i % 3 == 0   ? make() | 0xfff9ULL << 48
                   : i % 3 == 1 ? make() | 5
                                : make() << 16 | i;
}

// The nodes lie in the middle of their blocks.
static void keep_in_list(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t *node = (uint64_t *)(make() + 40);
        *node = words[0];
        words[0] = (uint64_t)node;
    }
}

// To malloc, that word is the start of the next chunk.
static void keep_by_last_word(void)
{
    for (size_t i = 0; i < COUNT; i++)
        words[i] = make() + 96;
}

static void lose_to_contexts(void)
{
    static ucontext_t contexts[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_mcontext.gregs[i % 8] = (greg_t)make() + 96;
    }
}

static void keep_in_tree(void)
{
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t *node = (uint64_t *)(make() + 16 + i % 4 * 8);
        node[2] = (uint64_t)&words[i];
        words[i] = (uint64_t)node | 1;
    }
}

// As Rust's HashMap has it: 32 entries of 8 bytes, and then their control bytes.
static void keep_in_table(void)
{
    for (size_t i = 0; i < COUNT / 2; i++) {
        uint64_t *entries = calloc(1, 32 * 8 + 32 + 16);
        uint8_t *control = memset(entries + 32, 0xff, 32 + 16);
        entries[31] = make();
        control[0] = control[32] = 0x2a;
        words[i] = (uint64_t)control;
    }
}

static void keep_in_file(void)
{
    int fd = open("shared-file", O_RDWR | O_CREAT, 0600);
    REQUIRE(ftruncate(fd, PAGE) == 0);
    uint64_t *table = map(PAGE, MAP_SHARED, fd);
    for (size_t i = 0; i < COUNT; i++)
        table[i] = make();
}

static void keep_in_kernel(void)
{
    int set = epoll_create1(0);
    for (size_t i = 0; i < COUNT; i++)
        REQUIRE(epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0),
                          &(struct epoll_event){EPOLLIN, {.u64 = make() | i % 2 << 56}}) == 0);
}

static void *shuttle(void *shared)
{
    volatile uint64_t *slots = shared, *own = words;
    for (size_t i = 0; shared; i = (i + 1) % COUNT) {
        uint64_t block = own[i] | slots[i];
        volatile uint64_t *from = own[i] ? &own[i] : &slots[i], *to = own[i] ? &slots[i] : &own[i];
        *to = block;
        *from = 0;
    }
    return NULL;
}

static void keep_moving(void)
{
    pthread_t thread;
    for (size_t i = 0; i < COUNT; i++)
        words[i] = make();
    pthread_create(&thread, NULL, shuttle, map(PAGE, MAP_SHARED | MAP_ANONYMOUS, -1));
}

static void rest(void)
{
    pthread_barrier_wait(&ready);
    while (pause() < 0)
        continue;
}

static NOINLINE void schedule(void *stack)
{
    uint64_t held[COUNT + 512] = {0};
    for (size_t i = 0; i < COUNT; i++)
        held[i] = make();
    static ucontext_t fiber, scheduler;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 8 * PAGE};
    makecontext(&fiber, rest, 0);
    keep(held);
    swapcontext(&scheduler, &fiber);
    keep(held);
}

static void *run_coroutine(void *unused)
{
    char stack[8 * PAGE];
    schedule(keep(stack));
    return unused;
}

static void keep_below_coroutine(void)
{
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, run_coroutine, NULL);
    pthread_barrier_wait(&ready);
}

static NOINLINE void leave_deep_in_stack(void)
{
    uint64_t deep[2048];
    for (size_t i = 0; i < COUNT / 4; i++)
        deep[i] = make();
    keep(deep);
}

static void *lose_in_thread(void *unused)
{
    leave_deep_in_stack();
    rest();
    return unused;
}

static void lose_on_joint_stacks(void)
{
    char *all = map(4 * STACK, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    pthread_barrier_init(&ready, NULL, 5);
    for (size_t i = 0; i < 4; i++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, all + i * STACK, STACK);
        pthread_create(&thread, &attributes, lose_in_thread, NULL);
    }
    pthread_barrier_wait(&ready);
}

// As libstdc++ has a short string, in memory that has held a pointer.
static void lose_behind_strings(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t *string = calloc(4, 8);
        string[0] = (uint64_t)&string[2];
        string[1] = 2;
        memcpy(&string[2], "ok", 3);
        string[3] = make();
        words[i] = (uint64_t)string;
    }
}

// A list in C whose nodes start as a short std::string would.
static void keep_behind_names(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t *node = (uint64_t *)make();
        node[0] = (uint64_t)&node[2];
        node[1] = 2;
        memcpy(&node[2], "ok", 3);
        node[3] = words[0];
        words[0] = (uint64_t)node;
    }
}

// The one pointer in each small vector reads as a string of one letter.
static void keep_in_small_vectors(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t *vector = (uint64_t *)make(), *others = NULL;
        vector[0] = (uint64_t)&vector[2];
        vector[1] = 1;
        while ((vector[2] = make()) & 0xff00 || !(vector[2] & 0xff)) {
            *(uint64_t **)vector[2] = others;
            others = (uint64_t *)vector[2];
        }
        words[i] = (uint64_t)vector;
        words[COUNT + i] = (uint64_t)others;
    }
}

// It has the size and the shape of a thread's cache in glibc: counts, and then heads.
static void keep_like_cache(void)
{
    uint64_t *table = calloc(80, 8);
    table[0] = 1;
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t *node = calloc(2, 8);
        node[0] = table[16];
        node[1] = make();
        table[16] = (uint64_t)node;
    }
    words[0] = (uint64_t)table;
}

static void *end_at_once(void *unused)
{
    return unused;
}

static void keep_in_former_stack(void)
{
    uint64_t *area = (uint64_t *)map(STACK + PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    pthread_t thread;
    pthread_attr_t attributes;
    REQUIRE(mprotect((char *)area + STACK, PAGE, PROT_NONE) == 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, area, STACK);
    pthread_create(&thread, &attributes, end_at_once, NULL);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < COUNT; i++)
        area[i] = make();
}

static void keep_packed_behind_middle(void)
{
    char *block = calloc(COUNT + 20, 11);
    for (size_t i = 0; i < COUNT; i++)
        memcpy(block + 203 + i * 11, &(uint64_t){make()}, 8);
    words[0] = (uint64_t)block + 200;
}

static void keep_in_long_array(void)
{
    static uint64_t array[100 * COUNT];
    for (size_t i = 0; i < sizeof(array) / sizeof(*array); i++)
        array[i] = make();
    keep(array);
}

static void lose_among_guards(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        char *stack = aligned_alloc(PAGE, i % 10 ? 3 * PAGE : STACK);
        REQUIRE(mprotect(stack + PAGE, PAGE, PROT_NONE) == 0);
        words[i] = (uint64_t)stack;
        make();
    }
}

static void lose_after_shrinking(void)
{
    mallopt(M_MMAP_THRESHOLD, STACK);
    for (size_t i = 0; i < COUNT; i++)
        keep(realloc(malloc(2 * STACK), 2 * PAGE));
}

static void *fill_arena(void *unused)
{
    void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = memset(malloc(STACK), 1, STACK);
    for (size_t i = 0; i < COUNT; i++)
        free(keep(blocks[i]));
    rest();
    return unused;
}

// Half of what is free lies at the top of a thread's arena, and half in holes.
static void free_in_two_ways(void)
{
    pthread_t thread;
    mallopt(M_MMAP_THRESHOLD, 2 * STACK);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, fill_arena, NULL);
    pthread_barrier_wait(&ready);
    for (size_t i = 0; i < COUNT; i++) {
        words[COUNT + i] = (uint64_t)memset(malloc(STACK), 1, STACK);
        words[i] = make();
    }
    for (size_t i = 0; i < COUNT; i++)
        free((void *)words[COUNT + i]);
}

static void touch_sparsely(void)
{
    char *area = map(34UL << 20, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise(area, 34UL << 20, MADV_HUGEPAGE);
    for (size_t i = 0; i < 17; i++)
        area[i << 21] = 1;
}

// What is left of a pointer to anything nearby, once an int is stored over its low half.
static void lose_around_round_address(void)
{
    static volatile uintptr_t leftover;
    const uintptr_t bytes = 1UL << 29, span = 1UL << 31;
    for (void **kept = NULL; !leftover;) {
        void **block = keep(malloc(bytes));
        uintptr_t round = ((uintptr_t)block + bytes - 1) / span * span;
        if (round > (uintptr_t)block + (1 << 20)) {
            leftover = round + 1;
            for (void **next; kept; kept = next) {
                next = *kept;
                free(kept);
            }
        } else {
            *block = kept;
            kept = block;
        }
    }
}

static void trim(void)
{
    malloc_trim(0);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        {"packed", keep_packed},
        {"tagged", keep_tagged},
        {"list", keep_in_list},
        {"last", keep_by_last_word},
        {"context", lose_to_contexts},
        {"tree", keep_in_tree},
        {"table", keep_in_table},
        {"file", keep_in_file},
        {"epoll", keep_in_kernel},
        {"moving", keep_moving},
        {"coroutine", keep_below_coroutine},
        {"stacks", lose_on_joint_stacks},
        {"strings", lose_behind_strings},
        {"names", keep_behind_names},
        {"vectors", keep_in_small_vectors},
        {"cache", keep_like_cache},
        {"former-stack", keep_in_former_stack},
        {"middle", keep_packed_behind_middle},
        {"array", keep_in_long_array},
        {"guards", lose_among_guards},
        {"shrunk", lose_after_shrinking},
        {"free", free_in_two_ways},
        {"round", lose_around_round_address},
        {"trim", trim},
        {"sparse", touch_sparsely},
    };
    for (long number;; reply("done")) {
        const char *command = next_command(&number);
        for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
            if (IS(command, ways[i].name))
                ways[i].run();
        }
        keep(words);
        wipe_stack();
    }
}
