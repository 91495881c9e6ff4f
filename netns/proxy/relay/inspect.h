/* Finds, in what a client sends, each place where it names the server that it wants. Pure. */
#pragma once

#include "netns/proxy/http/framing.h"
#include "netns/proxy/http/request.h"
#include "netns/proxy/tls/client_hello.h"

enum stage {
    STAGE_UNKNOWN, /* it may turn out to be TLS, HTTP, or neither */
    STAGE_HELLO,
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_OPAQUE,
};

struct inspector {
    enum stage stage;
    bool only_http; /* no request may switch to another protocol */
    enum stage after_request;
    struct http_body body;
    size_t searched;
};

enum finding_kind {
    FOUND_TOO_LITTLE,
    /* The bytes may be sent, since no server could act on them as HTTP or TLS yet. Pass them to inspect()
     * again with the bytes that follow. */
    FOUND_UNDECIDED,
    FOUND_OTHER,
    FOUND_HELLO,
    FOUND_REQUEST,
    FOUND_MALFORMED,
};

struct finding {
    enum finding_kind kind;
    uint64_t length; /* can exceed the bytes given; UINT64_MAX is the rest of the stream */
    const char *problem;
    struct hello hello;
    struct http_request request;
};

/* `data` starts where the last finding ended. */
void inspect(struct inspector *inspector, const char *data, size_t length, struct finding *out);
/* Whether it starts as HTTP/2 does. */
bool inspect_is_http2(const char *data, size_t length);
/* Whether it is the head of the SETTINGS frame with which a server starts HTTP/2. */
enum { HTTP2_FRAME_HEAD_BYTES = 9 };
bool inspect_is_http2_server(const char head[HTTP2_FRAME_HEAD_BYTES]);
/* How many bytes of empty lines `data` starts with. Servers skip them before a request. */
size_t inspect_empty_lines(const char *data, size_t length);
