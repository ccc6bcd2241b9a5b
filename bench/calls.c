// calls IN OUT: for each byte that arrives on the FIFO IN, appends to OUT the nanoseconds of CPU
// time that an empty system call, a mapping and its unmapping, and a page fault take.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define CALLS 2000000
#define MAPPINGS 2000
#define PAGES 100000

static double cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static char *map(long pages)
{
    char *start = mmap(NULL, (size_t)(pages * PAGE), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        _exit(1);
    return start;
}

static void measure(FILE *out)
{
    volatile char *pages = map(PAGES);
    madvise((void *)pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    double start = cpu_ns();
    for (long i = 0; i < CALLS; i++)
        syscall(SYS_getppid);
    double called = cpu_ns();
    for (long i = 0; i < MAPPINGS; i++)
        munmap(map(1), PAGE);
    double mapped = cpu_ns();
    for (long i = 0; i < PAGES; i++)
        pages[i * PAGE] = 1;
    double touched = cpu_ns();
    munmap((void *)pages, PAGES * PAGE);
    fprintf(out, "%.0f %.0f %.0f\n", (called - start) / CALLS, (mapped - called) / MAPPINGS,
            (touched - mapped) / PAGES);
    fflush(out);
}

int main(int argc, char **argv)
{
    FILE *in = argc == 3 ? fopen(argv[1], "r+") : NULL, *out = in ? fopen(argv[2], "a") : NULL;
    while (out && fgetc(in) != EOF)
        measure(out);
    return 1;
}
