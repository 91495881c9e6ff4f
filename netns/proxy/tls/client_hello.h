/* Reads the server name from a TLS ClientHello, however it is cut into records. */
#pragma once

#include "policy/net/endpoint.h"

/* The limit includes the record headers. */
enum { MAX_HELLO_BYTES = 64 << 10 };

struct hello {
    size_t length; /* of its records; 0 if more bytes are needed */
    bool named;
    struct endpoint name;
    bool offers_http2, offers_http1; /* by ALPN */
};

/* NULL, or what is wrong with it. */
const char *hello_parse(const uint8_t *data, size_t length, struct hello *out);
