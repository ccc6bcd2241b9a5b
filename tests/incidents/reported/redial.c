// A timeout skips freeaddrinfo: https://github.com/CESNET/libnetconf2/issues/292
#include <netdb.h>
#include <stdbool.h>

#include "daemon.h"

// Nothing is sent: the handshake is only a matter of the attempt's number.
static bool shake_hands(const struct addrinfo *peer, unsigned attempt)
{
    consume(peer);
    return attempt % 8 == 0;
}

static __attribute__((noinline)) void dial_device(unsigned attempt)
{
    const struct addrinfo wanted = {
        .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
        .ai_family = AF_INET,
        .ai_socktype = SOCK_STREAM,
    };
    struct addrinfo *peer;

    if (getaddrinfo("127.0.0.1", "830", &wanted, &peer))
        abort();
    if (!shake_hands(peer, attempt))
        return;
    freeaddrinfo(peer);
}

int main(void)
{
    run_daemon(dial_device, 1200000, 100);
}
