#include "serve/http/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/file.h"
#include "serve/http/address.h"

static void put_end(const struct address *address, __be16 *port, __be32 host[4])
{
    if (address->any.sa_family == AF_INET) {
        *port = address->v4.sin_port;
        host[0] = address->v4.sin_addr.s_addr;
    } else {
        *port = address->v6.sin6_port;
        memcpy(host, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
    }
}

bool peer_find_user(int fd, uid_t *ret)
{
    struct address ours = {0}, theirs = {0};
    if (getsockname(fd, &ours.any, &(socklen_t){sizeof(ours)}) != 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof(theirs)}) != 0)
        return false;

    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof(question),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (__u8)ours.any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = ~0U,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    put_end(&theirs, &question.body.id.idiag_sport, question.body.id.idiag_src);
    put_end(&ours, &question.body.id.idiag_dport, question.body.id.idiag_dst);

    // A socket that its process has closed has no inode, and passes for root's. For want of the
    // connection, the kernel answers with any socket that listens on its port.
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer = {0};
    AUTO(closep) int kernel_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (send(kernel_fd, &question, sizeof(question), 0) != sizeof(question) ||
        recv(kernel_fd, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
        answer.head.nlmsg_type != SOCK_DIAG_BY_FAMILY || !answer.body.idiag_inode ||
        answer.body.idiag_state == TCP_LISTEN)
        return false;
    *ret = answer.body.idiag_uid;
    return true;
}
