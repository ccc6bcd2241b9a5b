#include "base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/page.h"

#define MAX_ARRAYS 32768
#define LEAST_FREE_BYTES GIB // that the disk's other users are left, or a twentieth of it
#define LEAST_CACHE_BYTES MIB
#define LOOK_EVERY_US 1000 // of processor time
#define MAX_TURNS 20       // that the arrays may go through memory

struct array {
    void *start;
    size_t bytes;
    uint64_t offset; // in the file
};

static struct {
    pthread_mutex_t lock;
    spill_opener *_Atomic open; // NULL while none may be taken
    const char *failure;
    void (*give_up)(void);
    pid_t owner;
    int fd, statm_fd;
    struct array *arrays;
    atomic_size_t count;
    uint64_t file_bytes, used_bytes;
    atomic_ullong most_used_bytes, cache_bytes;
    uint64_t other_file_bytes, evicted_bytes;
    atomic_bool is_evicting;
} spill = {.lock = PTHREAD_MUTEX_INITIALIZER, .cache_bytes = UINT64_MAX};

// The resident pages of all files, which is the third number.
static uint64_t mapped_bytes(void)
{
    char text[128] = "", *at = text;
    if (pread(spill.statm_fd, text, sizeof(text) - 1, 0) <= 0)
        return 0;
    strtoull(at, &at, 10);
    strtoull(at, &at, 10);
    return strtoull(at, NULL, 10) * page_bytes();
}

static void evict_excess(void)
{
    uint64_t mapped = mapped_bytes(), bytes = mapped - MIN(mapped, spill.other_file_bytes);
    if (bytes <= spill.cache_bytes || spill.most_used_bytes <= spill.cache_bytes ||
        pthread_mutex_trylock(&spill.lock) != 0)
        return;
    for (size_t i = 0; i < spill.count; i++)
        madvise(spill.arrays[i].start, spill.arrays[i].bytes, MADV_DONTNEED);
    pthread_mutex_unlock(&spill.lock);
    fdatasync(spill.fd);
    posix_fadvise(spill.fd, 0, 0, POSIX_FADV_DONTNEED);
    spill.other_file_bytes = mapped_bytes();
    spill.evicted_bytes += mapped - MIN(mapped, spill.other_file_bytes);
    if (spill.evicted_bytes > MAX_TURNS * spill.most_used_bytes)
        spill.give_up();
}

// Any other thread that works meanwhile gets the next signal, and so stops too.
static void on_timer(int signal __attribute__((unused)))
{
    int errnum = errno;
    while (atomic_exchange(&spill.is_evicting, true))
        usleep(LOOK_EVERY_US);
    evict_excess();
    spill.is_evicting = false;
    errno = errnum;
}

static void set_timer(long every_us)
{
    setitimer(ITIMER_PROF, &(struct itimerval){{0, every_us}, {0, every_us}}, NULL);
}

void spill_begin(spill_opener *open, void (*give_up)(void))
{
    mallopt(M_MMAP_THRESHOLD, (int)MIB); // or malloc would keep the large blocks that are freed
    spill.owner = getpid();
    spill.give_up = give_up;
    spill.open = open;
}

void spill_end(void)
{
    spill.open = NULL;
    set_timer(0);
}

void spill_set_cache_bytes(uint64_t bytes)
{
    spill.cache_bytes = MAX(bytes, LEAST_CACHE_BYTES);
}

static bool fail(const char *why)
{
    spill.failure = why;
    return false;
}

static bool open_file(void)
{
    const char *why = spill.open(&spill.fd);
    if (why)
        return fail(why);
    spill.arrays = calloc(MAX_ARRAYS, sizeof(*spill.arrays));
    if (!spill.arrays) {
        close(spill.fd);
        return false;
    }
    spill.statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    spill.other_file_bytes = mapped_bytes();
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    return true;
}

// The room is taken now, since a page that found none later would be a SIGBUS.
static bool add_room(size_t bytes)
{
    struct statfs disk;
    if (fstatfs(spill.fd, &disk) != 0)
        return fail(strerror(errno));
    uint64_t unit = (uint64_t)disk.f_bsize;
    if (disk.f_bavail * unit < bytes + MIN(LEAST_FREE_BYTES, disk.f_blocks * unit / 20))
        return fail("it is nearly full");
    int errnum = posix_fallocate(spill.fd, (off_t)spill.file_bytes, (off_t)bytes);
    return !errnum || fail(strerror(errnum));
}

static void count_room(size_t bytes)
{
    spill.file_bytes += bytes;
    spill.used_bytes += bytes;
    spill.most_used_bytes = MAX(spill.most_used_bytes, spill.used_bytes);
    set_timer(LOOK_EVERY_US);
}

static bool may_take(void)
{
    return spill.open && spill.owner == getpid();
}

static void *add_array(size_t bytes)
{
    if ((!spill.arrays && !open_file()) || spill.count == MAX_ARRAYS || !add_room(bytes))
        return NULL;
    void *start =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, spill.fd, (off_t)spill.file_bytes);
    if (start == MAP_FAILED)
        return NULL;
    spill.arrays[spill.count] = (struct array){start, bytes, spill.file_bytes};
    spill.count++;
    count_room(bytes);
    return start;
}

void *spill_take(size_t bytes)
{
    if (!may_take() || bytes > INT64_MAX / 2)
        return NULL;
    pthread_mutex_lock(&spill.lock);
    void *start = add_array(ALIGN_UP(bytes, page_bytes()));
    pthread_mutex_unlock(&spill.lock);
    return start;
}

// If it is found, the caller has the lock. A child's copy of that may be held for ever.
static struct array *find_and_lock(const void *start)
{
    if (!spill.count || !start || (uintptr_t)start % MIN_PAGE_BYTES)
        return NULL;
    if (spill.owner != getpid())
        spill.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&spill.lock);
    for (size_t i = spill.count; i-- > 0;) {
        if (spill.arrays[i].start == start)
            return &spill.arrays[i];
    }
    pthread_mutex_unlock(&spill.lock);
    return NULL;
}

size_t spill_bytes_of(const void *start)
{
    const struct array *array = find_and_lock(start);
    if (!array)
        return 0;
    size_t bytes = array->bytes;
    pthread_mutex_unlock(&spill.lock);
    return bytes;
}

static void *extend(struct array *array, size_t bytes)
{
    if (bytes <= array->bytes)
        return array->start;
    if (array->offset + array->bytes != spill.file_bytes || !add_room(bytes - array->bytes))
        return NULL;
    void *start = mremap(array->start, array->bytes, bytes, MREMAP_MAYMOVE);
    if (start == MAP_FAILED)
        return NULL;
    count_room(bytes - array->bytes);
    *array = (struct array){start, bytes, array->offset};
    return start;
}

void *spill_extend(void *start, size_t bytes)
{
    struct array *array = may_take() && bytes <= INT64_MAX / 2 ? find_and_lock(start) : NULL;
    if (!array)
        return NULL;
    start = extend(array, ALIGN_UP(bytes, page_bytes()));
    pthread_mutex_unlock(&spill.lock);
    return start;
}

bool spill_release(void *start)
{
    struct array *array = find_and_lock(start);
    if (!array)
        return false;
    munmap(start, array->bytes);
    if (spill.owner == getpid())
        fallocate(spill.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)array->offset,
                  (off_t)array->bytes);
    spill.used_bytes -= array->bytes;
    *array = spill.arrays[--spill.count];
    pthread_mutex_unlock(&spill.lock);
    return true;
}

const char *spill_failure(void)
{
    return spill.failure;
}
