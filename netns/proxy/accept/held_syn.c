#include "netns/proxy/accept/held_syn.h"

#include "netns/proxy/accept/destination.h"
#include "netns/proxy/accept/segment.h"
#include "netns/proxy/relay/lifecycle.h"
#include "netns/sockets.h"

#include <errno.h>

enum { SEGMENTS_PER_WAKEUP = 256, BUCKETS = 1024 };
/* The kernel ignores an ICMP error while the client is inside a call on its socket. The client then repeats
 * its SYN, which must get the same answer and no second decision. */
enum { REPEAT_MILLISECONDS = 4000 };

struct held_syn {
    struct client_connect handshake; /* first, so that each converts to the other */
    LIST_ENTRY(held_syn) link;
    int raw;
    bool resets_unreachable;
    struct segment syn;
    int outcome; /* EINPROGRESS until it is known */
    struct event expiry;
};

static LIST_HEAD(, held_syn) buckets[BUCKETS];
static size_t held_count;

static struct held_syn *find(const struct segment *wanted) {
    for (struct held_syn *held = LIST_FIRST(&buckets[wanted->source_port % BUCKETS]); held;
         held = LIST_NEXT(held, link))
        if (held->syn.source_port == wanted->source_port &&
            held->syn.destination_port == wanted->destination_port &&
            address_within(&held->syn.source, &wanted->source, ADDRESS_BITS) &&
            address_within(&held->syn.destination, &wanted->destination, ADDRESS_BITS))
            return held;
    return NULL;
}

static void forget(struct held_syn *held) {
    event_del(&held->expiry);
    LIST_REMOVE(held, link);
    held_count--;
    free(held);
}

static void on_expiry(evutil_socket_t none, short what, void *held) {
    (void)none, (void)what;
    forget(held);
}

static bool is_unreachable(int errnum) {
    return errnum == ENETUNREACH || errnum == EHOSTUNREACH || errnum == ETIMEDOUT;
}

/* If the packet is lost, the client repeats its SYN. */
static void answer(int raw, const struct segment *syn, int outcome) {
    const struct packet packet = !outcome                  ? segment_repeat(syn)
                                 : is_unreachable(outcome) ? segment_unreachable(syn, outcome == ENETUNREACH)
                                                           : segment_reset(syn);
    union socket_address to;
    socklen_t size = socket_address_of(&packet.to, 0, &to);
    sendto(raw, packet.bytes, packet.length, 0, &to.any, size);
}

static void on_outcome(struct client_connect *handshake, int outcome) {
    struct held_syn *held = (struct held_syn *)handshake;
    if (held->resets_unreachable && is_unreachable(outcome)) outcome = ECONNREFUSED;
    held->outcome = outcome;
    answer(held->raw, &held->syn, outcome);
    if (is_unreachable(outcome))
        timer_start(&held->expiry, REPEAT_MILLISECONDS);
    else if (outcome)
        forget(held);
}

static void hold(struct proxy *proxy, int raw, const struct segment *syn, const struct destination *found) {
    struct held_syn *held = held_count < 2 * (size_t)MAX_CONNECTIONS ? malloc(sizeof *held) : NULL;
    if (!held) {
        proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_CAPACITY, &found->to, TOO_MANY_CONNECTIONS);
        answer(raw, syn, ECONNREFUSED);
        return;
    }
    *held = (struct held_syn){{on_outcome, NULL},
                              .raw = raw,
                              .resets_unreachable = proxy->network.resets_unreachable,
                              .syn = *syn,
                              .outcome = EINPROGRESS};
    event_assign(&held->expiry, proxy->loop, -1, 0, on_expiry, held);
    LIST_INSERT_HEAD(&buckets[syn->source_port % BUCKETS], held, link);
    held_count++;
    connection_prepare(proxy, &held->handshake, found->role, &found->to);
}

static void cancel(struct held_syn *held) {
    if (held->handshake.connection) connection_cancel(held->handshake.connection);
    forget(held);
}

static void on_segment(struct proxy *proxy, int raw, const struct segment *segment, bool host_ports_only) {
    const struct endpoint dialled = {.address = segment->destination, .port = segment->destination_port};
    if (host_ports_only && !egress_is_host_port(&proxy->at_launch, &dialled)) return;
    struct held_syn *held = find(segment);
    /* A client that has given up answers the listener's SYN-ACK with a bare reset. The reset of one that had
     * connected has an acknowledgement, and its socket is still accepted. */
    if (segment->is_reset) {
        if (held && !held->outcome && segment->sequence == held->syn.sequence + 1) cancel(held);
        return;
    }
    if (held && held->syn.sequence == segment->sequence) {
        if (held->outcome != EINPROGRESS) answer(raw, segment, held->outcome);
        return;
    }
    if (held) cancel(held);
    const struct destination found = destination_of(proxy, &dialled);
    if (found.kind == DESTINATION_SERVER)
        hold(proxy, raw, segment, &found);
    else
        answer(raw, segment, found.kind == DESTINATION_NONE ? ECONNREFUSED : 0);
}

/* An IPv6 raw socket gives the addresses beside the segment, and not in a header. */
static bool parse(const struct msghdr *message, size_t length, struct segment *out) {
    const union socket_address *source = message->msg_name;
    const struct cmsghdr *arrival = CMSG_FIRSTHDR(message);
    if (source->any.sa_family == AF_INET) return segment_parse_ipv4(message->msg_iov->iov_base, length, out);
    if (!arrival || arrival->cmsg_type != IPV6_PKTINFO) return false;
    out->source = socket_endpoint_of(source).address;
    memcpy(out->destination.bytes, CMSG_DATA(arrival), sizeof out->destination.bytes);
    return segment_parse_tcp(message->msg_iov->iov_base, length, out);
}

void held_syn_receive(struct proxy *proxy, int fd, bool host_ports_only) {
    for (int i = 0; i < SEGMENTS_PER_WAKEUP; i++) {
        uint8_t bytes[MAX_PACKET];
        union socket_address source;
        union {
            struct cmsghdr header;
            char room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
        } arrival;
        struct msghdr message = {.msg_name = &source,
                                 .msg_namelen = sizeof source,
                                 .msg_iov = &(struct iovec){bytes, sizeof bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = &arrival,
                                 .msg_controllen = sizeof arrival};
        struct segment segment;
        ssize_t got = recvmsg(fd, &message, 0);
        if (got < 0) return;
        if (parse(&message, (size_t)got, &segment)) on_segment(proxy, fd, &segment, host_ports_only);
    }
}

bool held_syn_complete(const struct endpoint *client, const struct endpoint *dialled, int fd) {
    struct held_syn *held = find(&(struct segment){.source = client->address,
                                                   .destination = dialled->address,
                                                   .source_port = client->port,
                                                   .destination_port = dialled->port});
    if (!held || held->outcome) return false;
    struct connection *connection = held->handshake.connection;
    forget(held);
    if (fd < 0)
        connection_cancel(connection);
    else
        connection_attach(connection, fd);
    return true;
}
