#include "netns/proxy/accept/sock_diag.h"

#include "netns/sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

/* With an interface, the lookup also finds a socket that is bound to it, as those of aasm-native are. */
enum { LOOPBACK_INDEX = 1 };

int sock_diag_open(void) {
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* As for an arriving segment, the kernel falls back to a listening socket. */
static bool look_up(int diag, const struct endpoint *local, const struct endpoint *remote,
                    struct inet_diag_msg *out) {
    static uint32_t sequence;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } query = {{sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, ++sequence, 0},
               {.sdiag_family = (uint8_t)socket_family(&local->address),
                .sdiag_protocol = IPPROTO_TCP,
                .id = {htons(local->port), htons(remote->port), .idiag_if = LOOPBACK_INDEX,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    size_t at = address_is_v4(&local->address) ? MAPPED_BITS / 8 : 0, size = sizeof local->address - at;
    memcpy(query.body.id.idiag_src, local->address.bytes + at, size);
    memcpy(query.body.id.idiag_dst, remote->address.bytes + at, size);
    if (send(diag, &query, sizeof query, 0) < 0) return false;
    /* The kernel queues its reply during the send, so there is nothing to wait for. */
    do {
        if (recv(diag, &reply, sizeof reply, 0) != sizeof reply) return false;
    } while (reply.header.nlmsg_seq != sequence);
    *out = reply.body;
    return reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

bool sock_diag_is_listening(int diag, const struct endpoint *local) {
    struct inet_diag_msg found;
    return look_up(diag, local, &(struct endpoint){.address = local->address}, &found) &&
           found.idiag_state == TCP_LISTEN;
}

/* A socket that has been closed has no inode, and may be reported as root's. */
bool sock_diag_owner(int diag, const struct endpoint *local, const struct endpoint *remote, uid_t *out) {
    struct inet_diag_msg found;
    if (!look_up(diag, local, remote, &found) || found.idiag_state == TCP_LISTEN || !found.idiag_inode)
        return false;
    *out = found.idiag_uid;
    return true;
}
