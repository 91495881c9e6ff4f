#include "netns/broker_discovery.h"

#include "base/fd.h"
#include "base/format/pem.h"
#include "netns/sockets.h"
#include "policy/net/egress.h"

#include <poll.h>
#include <time.h>

enum { TIMEOUT_SECONDS = 10, STEP_MILLISECONDS = 200 };

#define STATUS_LINE "HTTP/1.1 200 OK\r\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char other_user[] = "it serves another user";

const char *broker_discovery_reply(const struct network_spec *network, const char *authority) {
    strings lines = {0};
    EACH (binding, &network->bindings)
        PUSH(&lines, text_format("%s=%s\n", binding->name, binding->placeholder));
    strings_sort_unique(&lines);
    const char *body = text_format("%s%s", strings_join(&lines, ""), authority ? authority : "");
    return text_format(STATUS_LINE
                       "Content-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
                       strlen(body), body);
}

const char *broker_discovery_parse(const char *reply, struct secrets *out) {
    if (text_after(reply, "HTTP/1.1 403 ") && strstr(reply, verdict_tokens[VERDICT_OTHER_USER]))
        return other_user;
    const char *at = text_after(reply, STATUS_LINE) ? strstr(reply, "\r\n\r\n") : NULL;
    if (!at) return "it does not answer as aa-proxy does";
    for (at += strlen("\r\n\r\n"); *at && *at != '-';) {
        size_t name = strspn(at, WORD), placeholder = at[name] == '=' ? strspn(at + name + 1, WORD "-") : 0;
        if (!name || !placeholder || at[name + 1 + placeholder] != '\n') return "its list is damaged";
        PUSH(&out->found, (struct secret){.name = text_slice(at, name),
                                          .value = "",
                                          .placeholder = text_slice(at + name + 1, placeholder)});
        at += name + placeholder + 2;
    }
    strings blocks = {0};
    pem_find(at, &blocks);
    if (blocks.count == 1 && pem_decode(blocks.items[0]).length) out->authority = blocks.items[0];
    return out->found.count && !out->authority ? "it sent no certificate" : NULL;
}

static bool await(int fd, short events, time_t deadline) {
    while (time(NULL) <= deadline)
        if (poll(&(struct pollfd){fd, events, 0}, 1, STEP_MILLISECONDS) > 0) return true;
    errno = ETIMEDOUT;
    return false;
}

/* Leaves the cause in errno. */
static bool fetch_reply(const struct endpoint *proxy, struct buffer *reply) {
    static const char request[] = "GET " BROKER_DISCOVERY_PATH " HTTP/1.0\r\n\r\n";
    union socket_address address;
    socklen_t size = socket_address_of(&proxy->address, proxy->port, &address);
    time_t deadline = time(NULL) + TIMEOUT_SECONDS;
    SCOPED_FD fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    if (connect(fd, &address.any, size) < 0 && errno != EINPROGRESS) return false;
    if (!await(fd, POLLOUT, deadline)) return false;
    if (send(fd, request, strlen(request), MSG_NOSIGNAL) < 0) return false;
    /* It fails if the proxy has refused us and closed already. Its reply can still be read. */
    shutdown(fd, SHUT_WR);
    for (char piece[4096]; reply->length <= MAX_BROKER_DISCOVERY_BYTES;) {
        ssize_t got = await(fd, POLLIN, deadline) ? read(fd, piece, sizeof piece) : -1;
        if (got <= 0) return !got;
        buffer_add(reply, piece, (size_t)got);
    }
    errno = EFBIG;
    return false;
}

void broker_discovery_fetch(const struct endpoint *proxy, struct secrets *out, struct diagnostics *found) {
    char text[ENDPOINT_TEXT_SIZE];
    struct buffer reply = {0};
    const char *problem =
        fetch_reply(proxy, &reply) ? broker_discovery_parse(buffer_text(&reply), out) : strerror(errno);
    if (problem == other_user)
        diagnose_error(found, NULL, "the aa-proxy at %s serves another user; start it with --allow-user %u",
                       endpoint_text(proxy, text), geteuid());
    else if (problem)
        diagnose_error(found, NULL, "no aa-proxy answers at %s: %s; start aa-proxy there first",
                       endpoint_text(proxy, text), problem);
}
