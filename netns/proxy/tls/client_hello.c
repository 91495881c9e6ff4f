#include "netns/proxy/tls/client_hello.h"

enum { RECORD_HANDSHAKE = 22, RECORD_HEADER = 5, CLIENT_HELLO = 1, MESSAGE_HEADER = 4 };
enum { VERSION_AND_RANDOM = 34, EXTENSION_SERVER_NAME = 0, EXTENSION_ALPN = 16, NAME_TYPE_HOST = 0 };

static const char malformed[] = "its TLS ClientHello is malformed";

/* A read past the end empties the cursor, and sets `*overrun`. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool *overrun;
};

static struct cursor take(struct cursor *from, size_t length) {
    *from->overrun |= length > from->left;
    struct cursor part = {from->at, length > from->left ? from->left : length, from->overrun};
    from->at += part.left;
    from->left -= part.left;
    return part;
}

static size_t take_number(struct cursor *from, size_t width) {
    struct cursor digits = take(from, width);
    size_t number = 0;
    for (size_t i = 0; i < digits.left; i++) number = number << 8 | digits.at[i];
    return number;
}

static struct cursor take_counted(struct cursor *from, size_t width) {
    return take(from, take_number(from, width));
}

/* Servers differ over which of two names counts, so there may be only one. */
static bool read_name(struct cursor extension, struct hello *out) {
    struct cursor list = take_counted(&extension, 2);
    size_t type = take_number(&list, 1);
    struct cursor name = take_counted(&list, 2);
    if (out->named || type != NAME_TYPE_HOST || list.left || extension.left) return false;
    out->named = true;
    return endpoint_parse((const char *)name.at, name.left, 0, &out->name) && !out->name.port;
}

static void read_protocols(struct cursor extension, struct hello *out) {
    for (struct cursor list = take_counted(&extension, 2); list.left;) {
        const struct cursor name = take_counted(&list, 1);
        out->offers_http2 |= name.left == strlen("h2") && memcmp(name.at, "h2", name.left) == 0;
        out->offers_http1 |= name.left == strlen("http/1.1") && memcmp(name.at, "http/1.1", name.left) == 0;
    }
}

static const char *read_body(const uint8_t *data, size_t length, struct hello *out) {
    bool overrun = false;
    struct cursor body = {data, length, &overrun};
    take(&body, VERSION_AND_RANDOM);
    take_counted(&body, 1); /* the session */
    take_counted(&body, 2); /* the cipher suites */
    take_counted(&body, 1); /* the compression methods */
    for (struct cursor extensions = body.left ? take_counted(&body, 2) : body; extensions.left;) {
        size_t type = take_number(&extensions, 2);
        struct cursor extension = take_counted(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && !read_name(extension, out)) return malformed;
        if (type == EXTENSION_ALPN) read_protocols(extension, out);
    }
    return overrun || body.left ? malformed : NULL;
}

const char *hello_parse(const uint8_t *data, size_t length, struct hello *out) {
    static uint8_t message[MAX_HELLO_BYTES];
    size_t have = 0, wanted = 0, at = 0;
    *out = (struct hello){0};
    while (have < MESSAGE_HEADER || have < wanted) {
        if (length - at < RECORD_HEADER) return NULL;
        size_t size = (size_t)data[at + 3] << 8 | data[at + 4];
        if (data[at] != RECORD_HANDSHAKE || !size) return malformed;
        at += RECORD_HEADER + size;
        if (at > MAX_HELLO_BYTES) return "its TLS ClientHello is larger than 64 KiB";
        if (at > length) return NULL;
        memcpy(message + have, data + at - size, size);
        have += size;
        if (*message != CLIENT_HELLO) return malformed;
        if (have >= MESSAGE_HEADER)
            wanted = MESSAGE_HEADER + ((size_t)message[1] << 16 | (size_t)message[2] << 8 | message[3]);
    }
    out->length = at;
    return have == wanted ? read_body(message + MESSAGE_HEADER, have - MESSAGE_HEADER, out) : malformed;
}
