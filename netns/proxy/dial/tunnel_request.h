/* Asks an upstream proxy for a tunnel with CONNECT. No part of its reply reaches the sandbox. */
#pragma once

#include "policy/net/endpoint.h"

/* Zeroed is unread. */
struct tunnel_reply {
    char start[sizeof "HTTP/1.1 200"];
    size_t length, column;
    bool complete;
};

/* Leaves the cause in errno. */
MUST_USE bool tunnel_request_send(int fd, const struct endpoint *to, const char *authorization);
/* Reads no byte past the reply's head. Returns NULL, or why there is no tunnel, in text that is valid until
 * the next call. */
const char *tunnel_reply_read(int fd, struct tunnel_reply *reply);
