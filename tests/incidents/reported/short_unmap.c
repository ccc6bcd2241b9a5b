// munmap gets the length used, not that mapped: https://github.com/circonus-labs/libmtev/pull/477
#include <sys/mman.h>

#include "daemon.h"

struct body {
    char *data;
    size_t length;
};

static __attribute__((noinline)) void read_body(struct body *body)
{
    body->length = 128 << 10;
    body->data =
        mmap(NULL, body->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (body->data == MAP_FAILED)
        abort();
    memset(body->data, '%', body->length);
}

static void serve_upload(unsigned serial)
{
    struct body body;

    read_body(&body);
    if (serial % 4 == 0)
        body.length = 48 << 10; // It was decoded in place.
    consume(body.data);
    munmap(body.data, body.length);
}

int main(void)
{
    run_daemon(serve_upload, 5120, 250);
}
