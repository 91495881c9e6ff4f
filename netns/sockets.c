#include "netns/sockets.h"

#include "base/fd.h"
#include "netns/addresses.h"

#include <linux/filter.h>
#include <netinet/tcp.h>

enum { KEEPALIVE_SECONDS = 60 };
enum { PROXY_MARK = 0x6161, TCP_FLAGS_AT = 13, SYN_QUEUE_BYTES = 8 << 20 };

#define LOAD_MARK BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_MARK))
#define KEEP BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)
#define DROP BPF_STMT(BPF_RET | BPF_K, 0)

socklen_t socket_address_of(const struct address *address, uint16_t port, union socket_address *out) {
    if (address_is_v4(address)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes + MAPPED_BITS / 8, sizeof out->v4.sin_addr);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof out->v6.sin6_addr);
    return sizeof out->v6;
}

struct endpoint socket_endpoint_of(const union socket_address *address) {
    if (address->any.sa_family == AF_INET)
        return (struct endpoint){.address = address_of_v4(&address->v4.sin_addr),
                                 .port = ntohs(address->v4.sin_port)};
    struct endpoint endpoint = {.port = ntohs(address->v6.sin6_port)};
    memcpy(endpoint.address.bytes, &address->v6.sin6_addr, sizeof endpoint.address.bytes);
    return endpoint;
}

struct address socket_loopback(int family) {
    return family == AF_INET ? address_of_v4((const uint8_t[]){127, 0, 0, 1}) : (struct address){{[15] = 1}};
}

static bool set(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

void socket_tune(int fd) {
    set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static bool make_transparent(int fd, bool v4) {
    if (v4) return set(fd, IPPROTO_IP, IP_TRANSPARENT, 1);
    return set(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1) && set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
}

int socket_serve(int type, const struct address *address, uint16_t port, bool transparent) {
    union socket_address where;
    socklen_t size = socket_address_of(address, port, &where);
    bool stream = type == SOCK_STREAM;
    SCOPED_FD fd = socket(where.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return -1;
    if (stream) socket_tune(fd);
    if (stream && !set(fd, SOL_SOCKET, SO_REUSEADDR, 1)) return -1;
    if (!stream && !set(fd, IPPROTO_IP, IP_PKTINFO, 1)) return -1;
    if (transparent && !make_transparent(fd, address_is_v4(address))) return -1;
    if (bind(fd, &where.any, size) < 0) return -1;
    if (stream && listen(fd, SOMAXCONN) < 0) return -1;
    return fd_take(&fd);
}

int socket_serve_any_port(uint16_t *port) {
    const struct address loopback = socket_loopback(AF_INET);
    union socket_address bound = {0};
    SCOPED_FD fd = socket_serve(SOCK_STREAM, &loopback, 0, false);
    if (fd < 0 || getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) < 0) return -1;
    *port = socket_endpoint_of(&bound).port;
    return fd_take(&fd);
}

bool socket_publish(uint16_t port, int fds[PUBLISHED_FAMILIES]) {
    const struct address v4 = socket_loopback(AF_INET), v6 = socket_loopback(AF_INET6);
    if ((fds[0] = socket_serve(SOCK_STREAM, &v4, port, false)) < 0) return false;
    if ((fds[1] = socket_serve(SOCK_STREAM, &v6, port, false)) >= 0 || socket_lacks_ipv6(errno)) return true;
    fd_drop(&fds[0]);
    return false;
}

static bool attach_filter(int fd, struct sock_filter *steps, unsigned short count) {
    const struct sock_fprog program = {count, steps};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

bool socket_drop_unmarked_syns(int fd) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, TCP_FLAGS_AT),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, 2),
        LOAD_MARK,
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROXY_MARK, 0, 1),
        KEEP,
        DROP,
    };
    return attach_filter(fd, steps, COUNT(steps));
}

bool socket_set_dropping(int fd, int family, bool dropping) {
    int least = dropping ? UINT8_MAX : 0;
    return family == AF_INET ? set(fd, IPPROTO_IP, IP_MINTTL, least)
                             : set(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, least);
}

/* An IPv4 raw socket's packets start at the IP header, and an IPv6 one's at the TCP header. */
static bool keep_syns_and_resets(int fd, bool v4) {
    struct sock_filter steps[] = {
        BPF_STMT(v4 ? BPF_LDX | BPF_B | BPF_MSH : BPF_LDX | BPF_IMM, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, TCP_FLAGS_AT),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_ACK, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN | TH_RST, 0, 3),
        LOAD_MARK,
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROXY_MARK, 1, 0),
        KEEP,
        DROP,
    };
    return attach_filter(fd, steps, COUNT(steps));
}

int socket_watch_syns(const struct address *address) {
    union socket_address where;
    socklen_t size = socket_address_of(address, 0, &where);
    bool v4 = address_is_v4(address);
    SCOPED_FD fd = socket(where.any.sa_family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP);
    if (fd < 0 || !keep_syns_and_resets(fd, v4) || !set(fd, SOL_SOCKET, SO_MARK, PROXY_MARK)) return -1;
    if (v4 && !set(fd, IPPROTO_IP, IP_HDRINCL, 1)) return -1;
    if (!v4 && (!set(fd, IPPROTO_IPV6, IPV6_HDRINCL, 1) || !set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)))
        return -1;
    /* The kernel caps it. A SYN that does not fit is repeated by its client. */
    set(fd, SOL_SOCKET, SO_RCVBUF, SYN_QUEUE_BYTES);
    return bind(fd, &where.any, size) == 0 ? fd_take(&fd) : -1;
}

bool socket_is_gateway(const struct address *address) {
    struct address gateway;
    return address_parse(GATEWAY_V4, &gateway) && address_within(address, &gateway, ADDRESS_BITS);
}

bool socket_lacks_ipv6(int errnum) { return errnum == EAFNOSUPPORT || errnum == EADDRNOTAVAIL; }

void socket_reset(int fd) {
    const struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close(fd);
}
