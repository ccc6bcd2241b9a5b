// Each worker's arena stays at a request's peak: https://github.com/amule-org/amule/pull/1095
#include <semaphore.h>

#include <deque>
#include <string>
#include <thread>

#include "daemon.h"

enum {
    WORKERS = 8
};

static sem_t asked[WORKERS], answered;
static size_t shared_files = 24000;

static void list_files(std::deque<std::string> &recent)
{
    std::deque<std::string> rows;

    for (size_t i = 0; i < shared_files; i++)
        rows.emplace_back(between(200, 700), 'n');
    consume(&rows);
    recent.emplace_back(3000, 'l');
    if (recent.size() > 8)
        recent.pop_front();
}

static void work(sem_t *request)
{
    std::deque<std::string> recent;

    for (;;) {
        if (sem_wait(request))
            continue;
        list_files(recent);
        sem_post(&answered);
    }
}

static void dispatch(unsigned serial)
{
    shared_files += 10;
    sem_post(&asked[serial % WORKERS]);
    while (sem_wait(&answered))
        ;
}

int main()
{
    sem_init(&answered, 0, 0);
    for (sem_t &request : asked) {
        sem_init(&request, 0, 0);
        std::thread(work, &request).detach();
    }
    run_daemon(dispatch, 4 * WORKERS, 2000);
}
