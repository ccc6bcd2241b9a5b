// A daemon that has grown. "grow N" adds N MiB of small blocks, "scribble" starts a thread that
// keeps rewriting them, and "stall" answers with the longest time, in ms, for which it has stood
// still since it was last asked.
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "target.h"

struct entry {
    struct entry *next;
    long version;
    char text[224];
};

static struct entry *entries;
static atomic_long longest_ms;

static long now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void *watch_clock(void *unused)
{
    for (long last = now_ms(), now; !usleep(1000); last = now) {
        now = now_ms();
        longest_ms = now - last > longest_ms ? now - last : longest_ms;
    }
    return unused;
}

static void *scribble(void *unused)
{
    while (!usleep(1000)) {
        for (struct entry *entry = entries; entry; entry = entry->next) {
            if (++entry->version % 64 == 0)
                free(keep(malloc(100)));
        }
    }
    return unused;
}

static void grow(long mib)
{
    for (long i = 0; i < mib * 4096; i++) {
        struct entry *entry = malloc(sizeof(*entry));
        *entry = (struct entry){.next = entries, .version = i};
        snprintf(entry->text, sizeof(entry->text), "session %ld", i);
        entries = entry;
    }
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, watch_clock, NULL);
    for (long number;; reply("%ld", atomic_exchange(&longest_ms, 0))) {
        const char *command = next_command(&number);
        if (IS(command, "grow"))
            grow(number);
        else if (IS(command, "scribble"))
            pthread_create(&thread, NULL, scribble, NULL);
        else if (IS(command, "exit"))
            exit(0);
    }
}
