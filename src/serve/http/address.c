#include "serve/http/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

#define BACKLOG 1024
#define BIND_TRIES 50
#define BIND_RETRY_MS 20

static bool parse_host(const char *text, size_t bytes, struct address *ret)
{
    bool has_brackets = bytes >= 2 && text[0] == '[' && text[bytes - 1] == ']';
    AUTO(freep) char *host = has_brackets ? xstrndup(text + 1, bytes - 2) : xstrndup(text, bytes);
    if (has_brackets) {
        ret->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6};
        return inet_pton(AF_INET6, host, &ret->v6.sin6_addr) == 1;
    }
    ret->v4 = (struct sockaddr_in){.sin_family = AF_INET};
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &ret->v4.sin_addr) == 1;
}

struct error *address_parse(const char *text, struct address *ret)
{
    *ret = (struct address){0};
    const char *colon = strrchr(text, ':');
    const char *host = !colon ? "localhost" : colon == text ? "[::]" : text;
    uint64_t port;
    if (!parse_host(host, host == text ? (size_t)(colon - text) : strlen(host), ret) ||
        error_failed(units_parse_count(colon ? colon + 1 : text, UINT16_MAX, &port)))
        return error_new(ERR_USAGE,
                         "'%s' is not a numeric address and a port, such as 127.0.0.1:6060 or "
                         "[::1]:6060",
                         text);
    *(ret->any.sa_family == AF_INET ? &ret->v4.sin_port : &ret->v6.sin6_port) =
        htons((uint16_t)port);
    return NULL;
}

struct units_text address_text(const struct address *address)
{
    char host[INET6_ADDRSTRLEN];
    struct units_text ret;
    if (address->any.sa_family == AF_INET)
        snprintf(ret.text, sizeof(ret.text), "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                 ntohs(address->v4.sin_port));
    else
        snprintf(ret.text, sizeof(ret.text), "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                 ntohs(address->v6.sin6_port));
    return ret;
}

bool address_is_loopback(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

// Any port will do: a tunnel has one of its own.
bool address_host_is_loopback(const char *host)
{
    const char *colon = strrchr(host, ':');
    bool has_port = colon && !colon[1 + strspn(colon + 1, "0123456789")];
    struct address address;
    return parse_host(host, has_port ? (size_t)(colon - host) : strlen(host), &address) &&
           address_is_loopback(&address);
}

// A serve that was killed leaves its address to a worker for a moment.
static bool bind_patiently(int fd, const struct address *address, socklen_t bytes)
{
    for (int tries = 1; bind(fd, &address->any, bytes) != 0; tries++) {
        if (errno != EADDRINUSE || tries == BIND_TRIES)
            return false;
        poll(NULL, 0, BIND_RETRY_MS);
    }
    return true;
}

struct error *address_listen(struct address *address, int *ret_fd)
{
    bool is_v6 = address->any.sa_family == AF_INET6;
    socklen_t bytes = is_v6 ? sizeof(address->v6) : sizeof(address->v4);
    AUTO(closep)
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 && is_v6 && IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)) {
        *address =
            (struct address){.v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port}};
        return address_listen(address, ret_fd);
    }
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        (is_v6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) != 0) ||
        !bind_patiently(fd, address, bytes) || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address->any, &bytes) != 0) {
        const char *reason = strerror(errno);
        return error_new(ERR_OS, "cannot listen on %s: %s; choose another address with --listen",
                         address_text(address).text, reason);
    }
    *ret_fd = TAKE_FD(fd);
    return NULL;
}
