#include "netns/proxy/relay/inspect.h"

#include <ctype.h>

enum { TLS_ALERT = 21, TLS_HANDSHAKE = 22, TLS_MAJOR = 3 };

size_t inspect_empty_lines(const char *data, size_t length) {
    size_t count = 0;
    while (count < length && (data[count] == '\r' || data[count] == '\n')) count++;
    return count;
}

/* Every byte that some server treats as a separator in a request line. */
static bool is_separator(char byte) {
    return isspace((unsigned char)byte) || (byte && strchr("\x1c\x1d\x1e\x1f\x85\xa0", byte));
}

static const char *skip_separators(const char *at, const char *end) {
    while (at < end && is_separator(*at)) at++;
    return at;
}

static bool starts_with(const char *at, const char *end, const char *prefix) {
    return http_starts_with(http_span(at, end), prefix);
}

bool inspect_is_http2(const char *data, size_t length) {
    return starts_with(data, data + length, "PRI * HTTP/2.0\r");
}

bool inspect_is_http2_server(const char head[HTTP2_FRAME_HEAD_BYTES]) {
    static const char type_flags_and_stream[] = {4, 0, 0, 0, 0, 0};
    return memcmp(head + HTTP2_FRAME_HEAD_BYTES - sizeof type_flags_and_stream, type_flags_and_stream,
                  sizeof type_flags_and_stream) == 0;
}

/* Anything that a lenient server would take for a request line is treated as HTTP, so that the strict parser
 * can reject it. */
static enum stage stage_of_first_line(const char *data, size_t length) {
    const char *newline = memchr(data, '\n', length), *end = newline ? newline : data + length;
    const char *method = skip_separators(data, end), *at = method;
    while (at < end && http_is_token(*at)) at++;
    if (at < end && !is_separator(*at)) return STAGE_OPAQUE;
    const char *target = skip_separators(at, end);
    bool url = starts_with(target, end, "http://");
    if (!newline && length < MAX_HEAD_BYTES) return STAGE_UNKNOWN;
    if (!newline) return url || starts_with(target, end, "/") ? STAGE_HEAD : STAGE_OPAQUE;
    /* HTTP/2 encodes its authority with HPACK, which is not decoded here. */
    if (inspect_is_http2(data, length)) return STAGE_OPAQUE;
    for (at = target; at < end; at++)
        if (is_separator(*at) && starts_with(at + 1, end, "HTTP/")) return STAGE_HEAD;
    /* HTTP/0.9 has no version. */
    bool get = end - method > 3 && memcmp(method, "GET", 3) == 0 && is_separator(method[3]);
    return get && (url || starts_with(target, end, "/")) ? STAGE_HEAD : STAGE_OPAQUE;
}

/* Some servers ignore a record's version, so a ClientHello is also known by its own type and version. */
static enum stage stage_of_record(const char *data, size_t length) {
    enum { MESSAGE_TYPE_AT = 5, MESSAGE_VERSION_AT = 9, CLIENT_HELLO = 1 };
    if (data[1] == TLS_MAJOR) return STAGE_HELLO;
    if (length <= MESSAGE_VERSION_AT) return STAGE_UNKNOWN;
    return data[MESSAGE_TYPE_AT] == CLIENT_HELLO && data[MESSAGE_VERSION_AT] == TLS_MAJOR ? STAGE_HELLO
                                                                                          : STAGE_OPAQUE;
}

static void found(struct finding *out, enum finding_kind kind, uint64_t length, const char *problem) {
    out->kind = problem ? FOUND_MALFORMED : length ? kind : FOUND_TOO_LITTLE;
    out->length = length;
    out->problem = problem;
}

static void find_request(struct inspector *inspector, const char *data, size_t length, struct finding *out) {
    const struct http_request *request = &out->request;
    const char *problem = http_parse_request(data, length, &inspector->searched, &out->request);
    if (!problem && request->connect && inspector->only_http)
        problem = "it sent CONNECT among plain requests";
    found(out, FOUND_REQUEST, request->length, problem);
    if (out->kind != FOUND_REQUEST) return;
    /* If the server declines to switch, another request follows, and is recognised as one. */
    bool switches = (request->upgrade || request->connect) && !inspector->only_http;
    inspector->after_request = switches ? STAGE_UNKNOWN : STAGE_HEAD;
    inspector->body = http_body_start(request->chunked, request->content_length);
    inspector->stage = inspector->body.next == BODY_END ? inspector->after_request : STAGE_BODY;
}

static void follow_body(struct inspector *inspector, const char *data, size_t length, struct finding *out) {
    uint64_t size = 0;
    const char *problem = http_body_step(&inspector->body, data, length, &size);
    found(out, FOUND_OTHER, size, problem);
    if (inspector->body.next == BODY_END) inspector->stage = inspector->after_request;
}

static void find_hello(struct inspector *inspector, const char *data, size_t length, struct finding *out) {
    const char *problem = hello_parse((const uint8_t *)data, length, &out->hello);
    found(out, FOUND_HELLO, out->hello.length, problem);
    if (out->kind == FOUND_HELLO) inspector->stage = STAGE_OPAQUE;
}

void inspect(struct inspector *inspector, const char *data, size_t length, struct finding *out) {
    enum stage *stage = &inspector->stage;
    size_t empty_lines =
        *stage == STAGE_UNKNOWN || *stage == STAGE_HEAD ? inspect_empty_lines(data, length) : 0;
    found(out, FOUND_OTHER, empty_lines, NULL);
    if (empty_lines || (!length && *stage != STAGE_BODY && *stage != STAGE_OPAQUE)) return;
    if (*stage == STAGE_UNKNOWN) {
        bool record = *data == TLS_HANDSHAKE || *data == TLS_ALERT;
        if (record && length < 2) return;
        *stage = record ? stage_of_record(data, length) : stage_of_first_line(data, length);
    }
    switch (*stage) {
    case STAGE_UNKNOWN: found(out, FOUND_UNDECIDED, length, NULL); break;
    case STAGE_HELLO: find_hello(inspector, data, length, out); break;
    case STAGE_HEAD: find_request(inspector, data, length, out); break;
    case STAGE_BODY: follow_body(inspector, data, length, out); break;
    case STAGE_OPAQUE: found(out, FOUND_OTHER, UINT64_MAX, NULL); break;
    }
}
