/* One destination, parsed once, so that what is checked is what is dialled. Nothing here allocates. */
#pragma once

#include "policy/net/host_pattern.h"

struct endpoint {
    char name[MAX_HOST_NAME + 1]; /* lower case, with no trailing dot; empty if it is an address */
    struct address address;
    uint16_t port;
};

enum { ENDPOINT_TEXT_SIZE = MAX_HOST_NAME + sizeof "[]:65535" };

/* HOST or HOST:PORT, where HOST is one name or one address. */
MUST_USE bool endpoint_parse(const char *text, size_t length, uint16_t default_port, struct endpoint *out);
/* Leaves out a port of 0. */
const char *endpoint_text(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]);
bool endpoint_same_host(const struct endpoint *a, const struct endpoint *b);
/* `localhost`, a name beneath it, or a loopback address. */
bool endpoint_is_loopback(const struct endpoint *endpoint);
/* The first pattern that covers it, or NULL. With a port of 0, it has to cover every port. */
const struct host_pattern *endpoint_find(const host_patterns *patterns, const struct endpoint *endpoint);
/* Points into `endpoint`. */
struct host_pattern endpoint_pattern(const struct endpoint *endpoint);
