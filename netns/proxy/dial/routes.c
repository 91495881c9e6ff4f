#include "netns/proxy/dial/routes.h"

#include <linux/rtnetlink.h>
#include <stdalign.h>

enum { MESSAGE_BYTES = 4096 };

struct mnl_socket *routes_open(void) {
    return mnl_socket_open2(NETLINK_ROUTE, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static bool send_query(const struct mnl_socket *routes, const struct address *address, uint32_t sequence) {
    alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES] = {0};
    bool v4 = address_is_v4(address);
    size_t size = v4 ? sizeof(struct in_addr) : sizeof address->bytes;
    struct nlmsghdr *query = mnl_nlmsg_put_header(buffer);
    query->nlmsg_type = RTM_GETROUTE;
    query->nlmsg_flags = NLM_F_REQUEST;
    query->nlmsg_seq = sequence;
    struct rtmsg *route = mnl_nlmsg_put_extra_header(query, sizeof *route);
    route->rtm_family = v4 ? AF_INET : AF_INET6;
    route->rtm_dst_len = (unsigned char)(size * 8);
    mnl_attr_put(query, RTA_DST, size, address->bytes + sizeof address->bytes - size);
    return mnl_socket_sendto(routes, query, query->nlmsg_len) >= 0;
}

bool routes_is_own(const struct mnl_socket *routes, const struct address *address) {
    static uint32_t sequence;
    alignas(struct nlmsghdr) char buffer[MESSAGE_BYTES];
    const struct nlmsghdr *reply = (const struct nlmsghdr *)buffer;
    if (!send_query(routes, address, ++sequence)) return true;
    /* The kernel queues its reply during the send, so there is nothing to wait for. */
    do {
        ssize_t size = mnl_socket_recvfrom(routes, buffer, sizeof buffer);
        if (size < 0 || !mnl_nlmsg_ok(reply, (int)size)) return true;
    } while (!mnl_nlmsg_seq_ok(reply, sequence));
    /* An error means that there is no route, and a local address always has one. */
    if (reply->nlmsg_type == NLMSG_ERROR) return false;
    const struct rtmsg *route = mnl_nlmsg_get_payload(reply);
    return mnl_nlmsg_get_payload_len(reply) < sizeof *route || route->rtm_type != RTN_UNICAST;
}
