// A thread for each tone ends and is not joined: https://github.com/baresip/baresip/issues/2549
#include <semaphore.h>
#include <threads.h>

#include "daemon.h"

static sem_t played;

static int play_tone(void *unused)
{
    short samples[16000];

    (void)unused;
    memset(samples, 1, sizeof(samples));
    consume(samples);
    return sem_post(&played);
}

static __attribute__((noinline)) void start_tone(unsigned serial)
{
    thrd_t player;

    (void)serial;
    if (thrd_create(&player, play_tone, NULL) != thrd_success)
        abort();
    while (sem_wait(&played))
        ;
}

int main(void)
{
    sem_init(&played, 0, 0);
    run_daemon(start_tone, 3600, 1000);
}
