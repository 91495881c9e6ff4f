#include "netns/proxy/dns/server.h"

#include "base/fd.h"
#include "netns/proxy/dns/message.h"
#include "netns/sockets.h"

enum { QUERIES_PER_WAKEUP = 64, LENGTH_BYTES = 2 };

static enum dns_code look_up(struct proxy *proxy, const struct dns_question *question,
                             struct address *address, bool *has_address) {
    const struct endpoint *name = &question->name;
    if (!question->is_host_name) {
        proxy_note(proxy, SUBJECT_NAME, VERDICT_UNLISTED, NULL, "it is not for a host name");
        return DNS_NO_SUCH_NAME;
    }
    /* Programs make reverse lookups on their own, and nobody would allow one, so no event is recorded. */
    if (text_ends_with(name->name, ".in-addr.arpa") || text_ends_with(name->name, ".ip6.arpa"))
        return DNS_NO_SUCH_NAME;
    if (endpoint_is_loopback(name)) {
        *address = socket_loopback(AF_INET);
        *has_address = question->wants_address;
        return DNS_OK;
    }
    enum verdict verdict = egress_rule_on_name(&proxy->network, name);
    proxy_note(proxy, SUBJECT_NAME, verdict, name, NULL);
    if (verdict != VERDICT_ALLOWED) return DNS_NO_SUCH_NAME;
    *has_address = question->wants_address && fake_ip_address(&proxy->fake_ips, name->name, address);
    return DNS_OK;
}

/* Overwrites the query with its reply, and returns the length, or 0 for no reply. */
static size_t answer(struct proxy *proxy, uint8_t message[MAX_DNS_BYTES], size_t length) {
    struct dns_question question;
    struct address address;
    bool has_address = false;
    enum dns_code code = dns_parse(message, length, &question);
    if (code == DNS_OK)
        code = look_up(proxy, &question, &address, &has_address);
    else
        proxy_note(proxy, SUBJECT_NAME, VERDICT_MALFORMED, NULL, "it is malformed");
    return code == DNS_IGNORE ? 0 : dns_reply(message, &question, code, has_address ? &address : NULL);
}

void dns_server_datagrams(struct proxy *proxy, int fd) {
    for (int i = 0; i < QUERIES_PER_WAKEUP; i++) {
        uint8_t bytes[MAX_DNS_BYTES];
        union socket_address client;
        union {
            struct cmsghdr header;
            char room[CMSG_SPACE(sizeof(struct in_pktinfo))];
        } arrival;
        struct iovec payload = {bytes, sizeof bytes};
        struct msghdr message = {.msg_name = &client,
                                 .msg_namelen = sizeof client,
                                 .msg_iov = &payload,
                                 .msg_iovlen = 1,
                                 .msg_control = &arrival,
                                 .msg_controllen = sizeof arrival};
        ssize_t got = recvmsg(fd, &message, 0);
        if (got < 0) return;
        /* With the same control data, the reply comes from the address that was asked. */
        payload.iov_len = answer(proxy, bytes, (size_t)got);
        if (payload.iov_len) sendmsg(fd, &message, 0);
    }
}

struct stream {
    struct proxy *proxy;
    struct event readable, deadline;
    size_t have;
    uint8_t bytes[LENGTH_BYTES + MAX_DNS_BYTES];
};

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
    length = answer(stream->proxy, bytes + LENGTH_BYTES, length);
    bytes[0] = (uint8_t)(length >> 8);
    bytes[1] = (uint8_t)length;
    stream->have = 0;
    timer_start(&stream->deadline, INPUT_MILLISECONDS);
    return length && send(fd, bytes, LENGTH_BYTES + length, 0) == (ssize_t)(LENGTH_BYTES + length);
}

static void on_stream(evutil_socket_t fd, short what, void *argument) {
    struct stream *stream = argument;
    if (what & EV_READ && serve(stream, fd)) return;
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
