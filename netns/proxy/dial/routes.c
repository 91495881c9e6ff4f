#include "netns/proxy/dial/routes.h"

#include <linux/rtnetlink.h>
#include <stddef.h>
#include <string.h>

int routes_open(void) { return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE); }

bool routes_is_own(int routes, const struct address *address) {
    static uint32_t sequence;
    bool v4 = address_is_v4(address);
    unsigned short size = v4 ? 4 : sizeof address->bytes;
    struct message {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t destination[sizeof address->bytes];
    } query = {{(uint32_t)offsetof(struct message, destination) + size, RTM_GETROUTE, NLM_F_REQUEST,
                ++sequence, 0},
               {.rtm_family = v4 ? AF_INET : AF_INET6, .rtm_dst_len = (unsigned char)(size * 8)},
               {(unsigned short)RTA_LENGTH(size), RTA_DST},
               {0}},
      reply = {0};
    memcpy(query.destination, address->bytes + sizeof address->bytes - size, size);
    if (send(routes, &query, query.header.nlmsg_len, 0) < 0) return true;
    while (reply.header.nlmsg_seq != sequence)
        if (recv(routes, &reply, sizeof reply, 0) < (ssize_t)offsetof(struct message, attribute)) return true;
    /* An error says that there is no route, which a local address always has. */
    return reply.header.nlmsg_type != NLMSG_ERROR && reply.route.rtm_type != RTN_UNICAST;
}
