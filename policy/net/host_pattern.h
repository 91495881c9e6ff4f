/* A set of network destinations: `*`, `*.example.com`, `db*.example.com`, a name, an address or a range, and
 * perhaps a port. */
#pragma once

#include "base/text.h"
#include "policy/net/address.h"

enum { MAX_HOST_NAME = 253 };

enum host_kind { HOST_NAME, HOST_SUBDOMAINS, HOST_RANGE, HOST_ANY };

struct host_pattern {
    enum host_kind kind;
    const char *name; /* lower case, with no trailing dot */
    struct address address;
    unsigned prefix;  /* significant bits of `address` */
    uint16_t port;    /* 0 is every port */
    enum reach reach; /* what two tiers have in common reaches no further than either did */
    /* If it is set and not empty, HOST_SUBDOMAINS is only the names one label beneath `name` that match this,
     * which has one `*`. */
    const char *label;
};
typedef VEC(struct host_pattern) host_patterns;

/* NULL, or what is wrong and how to write it. */
const char *host_pattern_parse(const char *text, struct host_pattern *out);
/* The same, but it allocates nothing: it changes `host`, and the result points into it. */
const char *host_pattern_parse_in_place(char *host, struct host_pattern *out);
/* The entry for a URL, for a host with a path, or for git's user@host:path; or NULL. `implies_port` adds the
 * scheme's port where the URL has none. */
const char *host_pattern_of_url(const char *url, bool implies_port);
const char *host_pattern_text(const struct host_pattern *pattern);
bool host_pattern_covers(const struct host_pattern *outer, const struct host_pattern *inner);
/* The destinations in both; false if there are none. */
bool host_pattern_meet(const struct host_pattern *a, const struct host_pattern *b, struct host_pattern *out);
/* The reach that an allowlist entry needs for its name, or for its first address. */
enum reach host_pattern_needs(const struct host_pattern *pattern);
