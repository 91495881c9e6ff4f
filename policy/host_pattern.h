/* A set of network destinations: `*`, `*.example.com`, a name, an address or a range, and perhaps a port. */
#pragma once

#include "base/text.h"

#include <stdint.h>

enum host_kind { HOST_NAME, HOST_SUBDOMAINS, HOST_RANGE, HOST_ANY };

struct host_pattern {
    enum host_kind kind;
    const char *name;    /* lower case, with no trailing dot */
    uint8_t address[16]; /* IPv4 is mapped into IPv6 */
    unsigned prefix;     /* significant bits of `address` */
    uint16_t port;       /* 0 is every port */
};

/* NULL, or what is wrong and how to write it. */
const char *host_pattern_parse(const char *text, struct host_pattern *out);
const char *host_pattern_text(const struct host_pattern *pattern);
bool host_pattern_covers(const struct host_pattern *outer, const struct host_pattern *inner);
/* The destinations in both; false if there are none. */
bool host_pattern_meet(const struct host_pattern *a, const struct host_pattern *b, struct host_pattern *out);
