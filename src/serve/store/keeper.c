#include "serve/store/keeper.h"

#include <poll.h>

#include "base/file.h"
#include "serve/http/page.h"

#define MAX_PAGES_WAITING 8

struct keeper {
    int fd;
    struct archive archive;
    double failures;
    struct error *last_failure; // NULL if the last profile was stored
    struct worker renderer;     // of the first page
    VEC(struct wire_message) pages;
};

static void send_figures(const struct keeper *keeper)
{
    struct wire_message message = {.type = WIRE_FIGURES, .keeper.failures = keeper->failures};
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        VEC_FOREACH (stored, &keeper->archive.shelves[kind]) {
            message.keeper.snapshots++;
            message.keeper.bytes += (double)stored->bytes;
        }
    }
    wire_send(keeper->fd, &message, -1);
}

static void store(struct keeper *keeper, const struct wire_message *message, int blob)
{
    const struct serve_config *config = keeper->archive.config;
    struct error *err = archive_add(&keeper->archive, message->kind, &message->snapshot, blob);
    if (err && !keeper->last_failure)
        config->say("warning: %s; the recording goes on, and what is stored stays", err->message);
    else if (!err && keeper->last_failure)
        config->say("profiles are being stored again");
    error_free(keeper->last_failure);
    keeper->last_failure = err;
    keeper->failures += err != NULL;
    send_figures(keeper);
}

static void refuse(const struct keeper *keeper, uint64_t id, unsigned status, const char *text)
{
    struct wire_message answer = {.type = WIRE_ANSWER, .id = id, .status = status};
    wire_set_text(&answer, "%s", text);
    wire_send(keeper->fd, &answer, -1);
}

static void render(void *context, int fd)
{
    const struct keeper *keeper = context;
    AUTO(closep) int blob = -1;
    if (keeper->last_failure && !*keeper->pages.items->text)
        wire_set_text(keeper->pages.items, "Profiles are not being stored: %s",
                      keeper->last_failure->message);
    struct error *err = page_render(&keeper->archive, keeper->pages.items, &blob);
    if (!err)
        wire_send(fd, &(struct wire_message){.type = WIRE_ANSWER, .status = 200}, blob);
    wire_send_error(fd, err);
}

static void drop_first_page(struct keeper *keeper)
{
    memmove(keeper->pages.items, keeper->pages.items + 1,
            --keeper->pages.count * sizeof(*keeper->pages.items));
}

static void start_page(struct keeper *keeper)
{
    while (keeper->pages.count && !keeper->renderer.pid) {
        archive_forget_missing(&keeper->archive);
        AUTO(error_freep)
        struct error *err = worker_start(
            &keeper->renderer, &(struct worker_job){"heapsnap-page", render, keeper, {0}});
        if (err) {
            refuse(keeper, keeper->pages.items[0].id, 503, err->message);
            drop_first_page(keeper);
        }
    }
}

static void finish_page(struct keeper *keeper)
{
    struct wire_message answer;
    AUTO(closep) int blob = -1;
    uint64_t id = keeper->pages.items[0].id;
    if (!wire_receive(keeper->renderer.fd, &answer, &blob))
        refuse(keeper, id, 500, "the process that was making the page died");
    else if (answer.type != WIRE_ANSWER)
        refuse(keeper, id, 500, answer.text);
    else
        wire_send(keeper->fd, &(struct wire_message){.type = WIRE_ANSWER, .id = id, .status = 200},
                  blob);
    worker_end(&keeper->renderer);
    drop_first_page(keeper);
}

static bool receive(struct keeper *keeper)
{
    struct wire_message message;
    AUTO(closep) int blob = -1;
    if (!wire_receive(keeper->fd, &message, &blob))
        return false;
    if (message.type == WIRE_PROFILE)
        store(keeper, &message, blob);
    else if (keeper->pages.count < MAX_PAGES_WAITING)
        VEC_PUSH(&keeper->pages, message);
    else
        refuse(keeper, message.id, 503, "too many pages are being made; try again");
    return true;
}

static void run(void *context, int fd)
{
    struct keeper keeper = {.fd = fd, .renderer = WORKER_NONE};
    archive_open(&keeper.archive, context);
    send_figures(&keeper);
    for (;;) {
        struct pollfd fds[] = {{fd, POLLIN, 0}, {keeper.renderer.fd, POLLIN, 0}};
        poll(fds, ARRAY_SIZE(fds), -1);
        if (fds[1].revents)
            finish_page(&keeper);
        if (fds[0].revents && !receive(&keeper))
            break;
        start_page(&keeper);
    }
    worker_end(&keeper.renderer);
    archive_close(&keeper.archive);
    error_free(keeper.last_failure);
    free(keeper.pages.items);
}

struct error *keeper_start(struct worker *worker, const struct serve_config *config)
{
    return worker_start(worker, &(struct worker_job){"heapsnap-store", run, (void *)config, {0}});
}
