#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/vec.h"

#define STACK_BYTES (512 * KIB)
#define LEAST_BYTES_EACH (16 * MIB)

struct job {
    void (*work)(void *context);
    void *context;
};

size_t parallel_core_count(void)
{
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                                  : sysconf(_SC_NPROCESSORS_ONLN);
    return (size_t)MAX(count, 1);
}

static void *run_job(void *argument)
{
    const struct job *job = argument;
    job->work(job->context);
    return NULL;
}

void parallel_run(size_t threads, void (*work)(void *context), void *context)
{
    struct job job = {work, context};
    AUTO(vec_freep) VEC(pthread_t) started = {0};
    AUTO(pthread_attr_destroy) pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    threads = MIN(threads, alloc_left_bytes() / LEAST_BYTES_EACH);
    for (pthread_t thread; started.count + 1 < threads;) {
        if (pthread_create(&thread, &attributes, run_job, &job) != 0)
            break;
        VEC_PUSH(&started, thread);
    }
    work(context);
    VEC_FOREACH (thread, &started)
        pthread_join(*thread, NULL);
}

struct pair {
    void (*works[2])(void *context);
    void *context;
    atomic_size_t next;
};

static void run_pair(void *argument)
{
    struct pair *pair = argument;
    for (size_t i; (i = pair->next++) < ARRAY_SIZE(pair->works);)
        pair->works[i](pair->context);
}

void parallel_run_both(void (*first)(void *context), void (*second)(void *context), void *context)
{
    parallel_run(MIN(parallel_core_count(), 2), run_pair,
                 &(struct pair){{first, second}, context, 0});
}
