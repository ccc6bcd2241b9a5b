// A daemon in C, with intrusive lists, flexible arrays and a hash table of its own.
#include <sys/queue.h>

#include "target.h"

struct link {
    struct link *next, *prev;
};

struct client {
    char address[80];
    struct link link;
    char *greeting;
};

struct timer {
    long deadline[9];
    TAILQ_ENTRY(timer) queue;
};

struct page {
    long words[30];
};

struct book {
    size_t count;
    struct page *pages[];
};

struct entry {
    void *value;
    struct entry *next;
    long key[3];
};

struct daemon {
    struct link clients;
    TAILQ_HEAD(, timer) timers;
    struct book *book;
    struct entry **buckets;
} state;

static NOINLINE void fill(void)
{
    state.clients = (struct link){&state.clients, &state.clients};
    for (int i = 0; i < 1001; i++) {
        struct client *client = calloc(1, sizeof(*client));
        client->greeting = strdup("hello from a client of the daemon");
        client->link = (struct link){state.clients.next, &state.clients};
        state.clients.next->prev = &client->link;
        state.clients.next = &client->link;
    }
    TAILQ_INIT(&state.timers);
    for (int i = 0; i < 202; i++) {
        struct timer *timer = calloc(1, sizeof(*timer));
        TAILQ_INSERT_TAIL(&state.timers, timer, queue);
    }
    state.book = calloc(1, sizeof(struct book) + 303 * sizeof(struct page *));
    while (state.book->count < 303)
        state.book->pages[state.book->count++] = calloc(1, sizeof(struct page));
    state.buckets = calloc(64, sizeof(struct entry *));
    for (int i = 0; i < 404; i++) {
        struct entry *entry = calloc(1, sizeof(*entry));
        *entry = (struct entry){calloc(1, 200), state.buckets[i % 64], {i}};
        state.buckets[i % 64] = entry;
    }
}

int main(void)
{
    fill();
    for (long number; next_command(&number);)
        reply("done");
}
