#include "policy/net/endpoint.h"

#include <stdio.h>

bool endpoint_parse(const char *text, size_t length, uint16_t default_port, struct endpoint *out) {
    char copy[ENDPOINT_TEXT_SIZE] = "";
    struct host_pattern pattern;
    if (length >= sizeof copy || memchr(text, '\0', length) || memchr(text, '/', length)) return false;
    if (host_pattern_parse_in_place(memcpy(copy, text, length), &pattern)) return false;
    *out = (struct endpoint){.port = pattern.port ? pattern.port : default_port};
    if (pattern.kind == HOST_NAME) memcpy(out->name, pattern.name, strlen(pattern.name));
    if (pattern.kind == HOST_RANGE) out->address = pattern.address;
    return pattern.kind == HOST_NAME || pattern.kind == HOST_RANGE;
}

const char *endpoint_text(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]) {
    char address[INET6_ADDRSTRLEN];
    const char *host = *endpoint->name ? endpoint->name : address_text(&endpoint->address, address);
    if (!endpoint->port)
        snprintf(out, ENDPOINT_TEXT_SIZE, "%s", host);
    else if (strchr(host, ':'))
        snprintf(out, ENDPOINT_TEXT_SIZE, "[%s]:%u", host, endpoint->port);
    else
        snprintf(out, ENDPOINT_TEXT_SIZE, "%s:%u", host, endpoint->port);
    return out;
}

bool endpoint_same_host(const struct endpoint *a, const struct endpoint *b) {
    return text_equal(a->name, b->name) &&
           (*a->name || address_within(&a->address, &b->address, ADDRESS_BITS));
}

bool endpoint_is_loopback(const struct endpoint *endpoint) {
    if (!*endpoint->name) return address_is_loopback(&endpoint->address);
    return text_equal(endpoint->name, "localhost") || text_ends_with(endpoint->name, ".localhost");
}

struct host_pattern endpoint_pattern(const struct endpoint *endpoint) {
    if (*endpoint->name)
        return (struct host_pattern){.kind = HOST_NAME, .name = endpoint->name, .port = endpoint->port};
    return (struct host_pattern){
        .kind = HOST_RANGE, .address = endpoint->address, .prefix = ADDRESS_BITS, .port = endpoint->port};
}

const struct host_pattern *endpoint_find(const host_patterns *patterns, const struct endpoint *endpoint) {
    struct host_pattern wanted = endpoint_pattern(endpoint);
    EACH (pattern, patterns)
        if (host_pattern_covers(pattern, &wanted)) return pattern;
    return NULL;
}
