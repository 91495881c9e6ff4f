#include "netns/proxy/dial/tunnel_request.h"

#include "netns/proxy/http/request.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

enum { REQUEST_BYTES = 8192, STATUS_AT = 9 };

bool tunnel_request_send(int fd, const struct endpoint *to, const char *authorization) {
    char request[REQUEST_BYTES], text[ENDPOINT_TEXT_SIZE];
    const char *authority = endpoint_text(to, text);
    int length = snprintf(request, sizeof request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", authority,
                          authority, *authorization ? "Proxy-Authorization: " : "", authorization,
                          *authorization ? "\r\n" : "");
    errno = EMSGSIZE;
    return length < REQUEST_BYTES && send(fd, request, (size_t)length, 0) == length;
}

static const char *check_status(const struct tunnel_reply *reply) {
    static char problem[80];
    const char *status = reply->start + STATUS_AT;
    if (!text_after(reply->start, "HTTP/1.") || strspn(status, "0123456789") != 3)
        return "it does not speak HTTP";
    if (*status == '2') return NULL;
    snprintf(problem, sizeof problem, "it answered %s%s", status,
             text_equal(status, "407") || text_equal(status, "401")
                 ? "; its URL needs the right user and password"
                 : "");
    return problem;
}

const char *tunnel_reply_read(int fd, struct tunnel_reply *reply) {
    char bytes[1024];
    size_t used = 0;
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_PEEK);
    if (got < 0) return errno == EAGAIN ? NULL : strerror(errno);
    if (!got) return "it closed the connection";
    for (; used < (size_t)got && !reply->complete; used++, reply->length++) {
        if (reply->length < sizeof reply->start - 1) reply->start[reply->length] = bytes[used];
        reply->complete = bytes[used] == '\n' && !reply->column;
        reply->column = bytes[used] == '\n' ? 0 : reply->column + (bytes[used] != '\r');
    }
    if (recv(fd, bytes, used, 0) != (ssize_t)used) return "it closed the connection";
    if (reply->length > MAX_HEAD_BYTES) return "the head of its reply is larger than 64 KiB";
    return reply->length >= sizeof reply->start - 1 || reply->complete ? check_status(reply) : NULL;
}
