// A daemon that has grown by $2 MiB in the way that $1 names, and goes on at $3 steps a second.
// Meanwhile a healthy function allocates and frees blocks of the same size.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

#include "target.h"

#define BLOCK 200
#ifdef __GLIBC__
#define CHUNK (BLOCK + 8)
#else
#define CHUNK (BLOCK + 44) // musl's slot, and its share of the tables
#endif
#define PAGE 4096
#define PIECE (64 * PAGE)
#define CACHED 50000

struct entry {
    struct entry *next, *previous;
    char text[BLOCK - 2 * sizeof(struct entry *)];
};

static struct entry *backlog, *cache[CACHED];
static size_t counter;
static bool has_grown;

static NOINLINE void *checked_malloc(size_t bytes)
{
    return memset(keep(malloc(bytes)), 0, bytes);
}

static NOINLINE void healthy(void)
{
    free(checked_malloc(BLOCK));
}

static NOINLINE size_t lose(void)
{
    keep(checked_malloc(BLOCK));
    return CHUNK;
}

static NOINLINE size_t lose_text(void)
{
    char text[100];
    int length = snprintf(text, sizeof(text), "ticket number %zu", counter++);
    keep(strdup(text));
    return (size_t)(length + 8 + 16) / 16 * 16;
}

static NOINLINE void lose_name(size_t width)
{
    char *name = keep(malloc(width + 1));
    snprintf(name, width + 1, "session %0*d", (int)width - 8, 7);
}

static NOINLINE void lose_title(size_t width)
{
    char *title = keep(malloc(width + 1));
    snprintf(title, width + 1, "session %0*d", (int)width - 8, 7);
}

// Two lines lose blocks that are just alike, three to two.
static size_t lose_twins(void)
{
    (counter++ % 5 < 3 ? lose_name : lose_title)(BLOCK - 1);
    return CHUNK;
}

// They have the same text, and one line loses three times the bytes of the other.
static size_t lose_two_sizes(void)
{
    lose_name(BLOCK - 1);
    lose_title(3 * CHUNK - 9);
    return 4 * (size_t)CHUNK;
}

static NOINLINE size_t hold(void)
{
    struct entry *entry = checked_malloc(sizeof(*entry));
    entry->next = backlog;
    backlog = keep(entry);
    return CHUNK;
}

// The head of this list is in a block, not in a variable.
static NOINLINE size_t hold_in_field(void)
{
    static struct server {
        size_t count;
        struct entry *waiting;
    } * server;
    server = server ?: checked_malloc(sizeof(*server));
    struct entry *entry = checked_malloc(sizeof(*entry));
    entry->next = server->waiting;
    server->waiting = keep(entry);
    server->count++;
    return CHUNK;
}

static NOINLINE size_t turn_over(void)
{
    struct entry **slot = &cache[counter++ % CACHED];
    free(*slot);
    *slot = checked_malloc(BLOCK + (size_t)random() % BLOCK);
    return BLOCK;
}

// What is freed is not soon used again, since the size keeps changing.
static size_t drift(void)
{
    struct entry **slot = &cache[counter++ % (CACHED / 10)];
    free(*slot);
    *slot = checked_malloc(16 + counter / 1000 % 64 * 16);
    return BLOCK;
}

// The queue's ends are kept in a block. Once it has grown, it gives up an entry for each new one.
static NOINLINE size_t pass_through(void)
{
    if (!cache[0])
        cache[0] = checked_malloc(BLOCK);
    struct entry **ends = (struct entry **)cache[0], *entry = checked_malloc(BLOCK),
                 *first = ends[0];
    *(ends[1] ? &ends[1]->next : &ends[0]) = entry;
    ends[1] = entry;
    if (has_grown) {
        ends[0] = first->next;
        free(first);
    }
    return CHUNK;
}

static NOINLINE size_t hold_from_both_ends(void)
{
    static struct entry *last;
    struct entry *entry = checked_malloc(BLOCK);
    entry->previous = last;
    *(last ? &last->next : &backlog) = entry;
    last = keep(entry);
    return CHUNK;
}

// The blocks are freed once all have been made, but for one in a hundred.
static size_t fragment(void)
{
    if (counter++ % 100 == 0 && counter < 100UL * CACHED)
        cache[counter / 100] = checked_malloc(BLOCK);
    return hold();
}

static void *use_stack(void *stays)
{
    char area[PIECE];
    keep(memset(area, 1, sizeof(area)));
    while (stays)
        pause();
    return NULL;
}

static NOINLINE size_t forget_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, use_stack, NULL) == 0);
    return 7 * PAGE; // what libc leaves resident, and the rest of the last call
}

static NOINLINE size_t add_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, use_stack, &counter) == 0);
    return PIECE;
}

static NOINLINE size_t map_anonymous(void)
{
    memset(mmap(NULL, PIECE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, PIECE);
    return PIECE;
}

static NOINLINE size_t map_shared(void)
{
    memset(mmap(NULL, PIECE, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, PIECE);
    return PIECE;
}

static int fill(int fd)
{
    static char piece[PIECE];
    REQUIRE(write(fd, piece, sizeof(piece)) == sizeof(piece));
    return fd;
}

static NOINLINE size_t map_file(void)
{
    char name[32];
    snprintf(name, sizeof(name), "segment-%zu", counter++);
    int fd = fill(open(name, O_RDWR | O_CREAT, 0600));
    int staying = getenv("LOCKED") ? MAP_LOCKED : 0; // some hosts drop idle pages of files
    keep(mmap(NULL, PIECE, PROT_READ, MAP_PRIVATE | MAP_POPULATE | staying, fd, 0));
    close(fd);
    return PIECE;
}

static size_t keep_memfd(void)
{
    fill(memfd_create("frame", 0));
    return PIECE;
}

static size_t keep_socket(void)
{
    static char piece[PIECE / 2];
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0 &&
            write(fds[0], piece, sizeof(piece)) > 0);
    return sizeof(piece);
}

static size_t keep_pipe(void)
{
    static char piece[PIECE / 4];
    int fds[2];
    REQUIRE(pipe(fds) == 0 && write(fds[1], piece, sizeof(piece)) > 0 && close(fds[1]) == 0);
    return sizeof(piece);
}

static size_t write_tmpfs(void)
{
    close(fill(open(getenv("SPOOL") ?: "spool", O_WRONLY | O_CREAT | O_APPEND, 0600)));
    return PIECE;
}

static size_t idle(void)
{
    return PIECE;
}

static const struct way {
    const char *name;
    size_t (*step)(void);
} ways[] = {
    {"lose", lose},
    {"lose-text", lose_text},
    {"lose-twins", lose_twins},
    {"lose-two-sizes", lose_two_sizes},
    {"hold", hold},
    {"hold-in-field", hold_in_field},
    {"turn-over", turn_over},
    {"fragment", fragment},
    {"forget-thread", forget_thread},
    {"add-thread", add_thread},
    {"map", map_anonymous},
    {"map-shared", map_shared},
    {"map-file", map_file},
    {"memfd", keep_memfd},
    {"socket", keep_socket},
    {"pipe", keep_pipe},
    {"tmpfs", write_tmpfs},
    {"idle", idle},
    {"drift", drift},
    {"queue", pass_through},
    {"ring", hold_from_both_ends},
};

// With $CHILDREN, the one that grows is the second of three. Tells whether this is another.
static bool leave_to_child(void)
{
    for (int i = 0; getenv("CHILDREN") && i < 3; i++) {
        if (fork() != 0)
            continue;
        return i != 1;
    }
    return getenv("CHILDREN");
}

static void report_stall(void)
{
    static long last_ms;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (last_ms && now_ms - last_ms > 1000)
        reply("stood still for %ld ms", now_ms - last_ms);
    last_ms = now_ms;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    const struct way *way = ways;
    while (!IS(way->name, argv[1]))
        way++;
    if (leave_to_child())
        return pause();
    for (size_t bytes = 0; bytes < strtoul(argv[2], NULL, 10) << 20;)
        bytes += way->step();
    for (struct entry *next; way->step == fragment && backlog; backlog = next) {
        next = backlog->next;
        free(backlog);
    }
    has_grown = true;
    reply("%d", getpid());

    long busy = strtol(getenv("BUSY") ?: "1", NULL, 10);
    for (long due = 0;; usleep(10000)) {
        report_stall();
        for (due += strtol(argv[3], NULL, 10); due >= 100; due -= 100)
            way->step();
        for (long i = 0; i < busy; i++)
            healthy();
    }
}
