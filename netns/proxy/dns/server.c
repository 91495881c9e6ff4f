#include "netns/proxy/dns/server.h"

#include "base/fd.h"
#include "netns/proxy/dial/resolver.h"
#include "netns/proxy/dns/look_up.h"
#include "netns/proxy/dns/records.h"
#include "netns/sockets.h"

enum { QUERIES_PER_WAKEUP = 64, LENGTH_BYTES = 2, MAX_FORWARDED = 256 };

/* A query, and where its reply goes. */
struct query {
    struct proxy *proxy;
    struct stream *stream; /* or NULL, if it came as a datagram */
    int fd;
    union socket_address client;
    socklen_t client_size;
    union {
        size_t alignment;
        char room[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } arrival;
    size_t arrival_size;
    struct dns_question question;
    struct lookup *lookup;
    LIST_ENTRY(query) link; /* among those of its stream that are forwarded */
    uint8_t bytes[MAX_DNS_BYTES];
};

struct stream {
    struct proxy *proxy;
    struct event readable, deadline;
    LIST_HEAD(, query) forwarded;
    size_t have;
    uint8_t bytes[LENGTH_BYTES + MAX_DNS_BYTES];
};

static size_t forwarded_count;

/* With the same control data, a datagram comes from the address that was asked. */
static void send_reply(struct query *query, uint8_t *reply, size_t length) {
    uint16_t prefix = htons((uint16_t)length);
    struct iovec parts[] = {{&prefix, query->stream ? sizeof prefix : 0}, {reply, length}};
    const struct msghdr message = {.msg_name = query->stream ? NULL : &query->client,
                                   .msg_namelen = query->client_size,
                                   .msg_iov = parts,
                                   .msg_iovlen = COUNT(parts),
                                   .msg_control = &query->arrival,
                                   .msg_controllen = query->arrival_size};
    if (sendmsg(query->fd, &message, 0) != (ssize_t)(sizeof prefix + length) && query->stream)
        event_active(&query->stream->deadline, EV_TIMEOUT, 0);
}

static void forget(struct query *query) {
    resolver_cancel(&query->lookup);
    if (query->stream) LIST_REMOVE(query, link);
    forwarded_count--;
    free(query);
}

/* A name that has an address here exists, whatever the host's name servers say. */
static void on_replied(void *owner, enum dns_code code, struct bytes upstream) {
    struct query *query = owner;
    uint8_t reply[MAX_DNS_STREAM_REPLY];
    enum dns_type type = query->question.type;
    if (code == DNS_NO_SUCH_NAME && *query->question.name.name != '_') code = DNS_OK;
    size_t length = dns_reply(memcpy(reply, query->bytes, query->question.end), &query->question, code, NULL);
    if (upstream.length)
        length = dns_add_records(reply, length, query->stream ? sizeof reply : MAX_DNS_DATAGRAM_REPLY, type,
                                 upstream);
    send_reply(query, reply, length);
    forget(query);
}

static bool forward(const struct query *query) {
    struct query *kept = forwarded_count < MAX_FORWARDED ? malloc(sizeof *kept) : NULL;
    if (!kept) return false;
    *kept = *query;
    forwarded_count++;
    if (kept->stream) LIST_INSERT_HEAD(&kept->stream->forwarded, kept, link);
    resolver_query(kept->proxy->resolver, query->question.name.name, kept->question.type, &kept->lookup,
                   on_replied, kept);
    return true;
}

/* Returns false if it was no query, and gets no reply. */
static bool answer(struct query *query, size_t length) {
    struct dns_answer found = {.code = dns_parse(query->bytes, length, &query->question)};
    if (found.code == DNS_OK)
        found = dns_look_up(query->proxy, &query->question);
    else
        proxy_note(query->proxy, SUBJECT_NAME, VERDICT_MALFORMED, NULL, "it is malformed");
    if (found.code == DNS_IGNORE) return false;
    if (found.is_forwarded && forward(query)) return true;
    length = dns_reply(query->bytes, &query->question, found.is_forwarded ? DNS_SERVER_FAILURE : found.code,
                       found.has_address ? &found.address : NULL);
    send_reply(query, query->bytes, length);
    return true;
}

void dns_server_datagrams(struct proxy *proxy, int fd) {
    for (int i = 0; i < QUERIES_PER_WAKEUP; i++) {
        struct query query = {.proxy = proxy, .fd = fd};
        struct msghdr message = {.msg_name = &query.client,
                                 .msg_namelen = sizeof query.client,
                                 .msg_iov = &(struct iovec){query.bytes, sizeof query.bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = &query.arrival,
                                 .msg_controllen = sizeof query.arrival};
        ssize_t got = recvmsg(fd, &message, 0);
        if (got < 0) return;
        query.client_size = message.msg_namelen;
        query.arrival_size = message.msg_controllen;
        answer(&query, (size_t)got);
    }
}

/* Returns false if the connection should be closed. Each call reads at most to the end of one query. */
static bool serve(struct stream *stream, int fd) {
    uint8_t *bytes = stream->bytes;
    size_t length = stream->have < LENGTH_BYTES ? 0 : (size_t)bytes[0] << 8 | bytes[1];
    if (stream->have >= LENGTH_BYTES && (!length || length > MAX_DNS_BYTES)) {
        proxy_note(stream->proxy, SUBJECT_NAME, VERDICT_MALFORMED, NULL,
                   "it is empty, or longer than 1232 bytes");
        return false;
    }
    ssize_t got = recv(fd, bytes + stream->have, LENGTH_BYTES + length - stream->have, 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    stream->have += (size_t)got;
    if (!length) return serve(stream, fd);
    if (stream->have < LENGTH_BYTES + length) return true;
    struct query query = {.proxy = stream->proxy, .stream = stream, .fd = fd};
    memcpy(query.bytes, bytes + LENGTH_BYTES, length);
    stream->have = 0;
    timer_start(&stream->deadline, INPUT_MILLISECONDS);
    return answer(&query, length);
}

static void on_stream(evutil_socket_t fd, short what, void *argument) {
    struct stream *stream = argument;
    if (what & EV_READ && serve(stream, fd)) return;
    for (struct query *next = LIST_FIRST(&stream->forwarded); next;) {
        struct query *query = next;
        next = LIST_NEXT(query, link);
        forget(query);
    }
    event_del(&stream->readable);
    event_del(&stream->deadline);
    close(event_get_fd(&stream->readable));
    stream->proxy->dns_connection_count--;
    free(stream);
}

void dns_server_stream(struct proxy *proxy, int fd) {
    struct stream *stream =
        proxy->dns_connection_count < MAX_DNS_CONNECTIONS ? calloc(1, sizeof *stream) : NULL;
    if (!stream) {
        proxy_note(proxy, SUBJECT_NAME, VERDICT_CAPACITY, NULL, "the proxy holds at most 64 DNS connections");
        socket_reset(fd);
        return;
    }
    stream->proxy = proxy;
    proxy->dns_connection_count++;
    event_assign(&stream->readable, proxy->loop, fd, EV_READ | EV_PERSIST, on_stream, stream);
    event_assign(&stream->deadline, proxy->loop, -1, 0, on_stream, stream);
    event_add(&stream->readable, NULL);
    timer_start(&stream->deadline, INPUT_MILLISECONDS);
}
