#include "policy/net/host_pattern.h"

#include "base/number.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_LABEL = 63 };

/* Cuts the port and any brackets off `*host`. A bare IPv6 address has several colons and no port. */
static const char *split_port(char **host, uint16_t *out) {
    char *colon = strrchr(*host, ':');
    if (**host == '[') {
        char *close = strchr(++*host, ']');
        if (!close || (close[1] && close[1] != ':')) return "write an IPv6 address with a port as [::1]:443";
        colon = close[1] ? close + 1 : NULL;
        *close = '\0';
    } else if (colon != strchr(*host, ':')) {
        colon = NULL;
    }
    uint64_t port = 0;
    if (!colon) return NULL;
    *colon = '\0';
    if (!number_parse(colon + 1, UINT16_MAX, &port) || !port) return "the port must be from 1 to 65535";
    *out = (uint16_t)port;
    return NULL;
}

static const char *parse_prefix(const char *text, unsigned width, struct host_pattern *out) {
    uint64_t bits = width;
    if (text && !number_parse(text, width, &bits))
        return width == ADDRESS_BITS ? "the prefix must be from 0 to 128" : "the prefix must be from 0 to 32";
    out->kind = HOST_RANGE;
    out->prefix = ADDRESS_BITS - width + (unsigned)bits;
    for (unsigned bit = out->prefix; bit < ADDRESS_BITS; bit++)
        if (address_bit(&out->address, bit))
            return "a range must start at its first address, as in 10.20.0.0/16";
    /* A range of all addresses, like `*`, reaches only public ones. */
    bool everything = out->prefix == (address_is_v4(&out->address) ? MAPPED_BITS : 0);
    out->reach = out->prefix == ADDRESS_BITS ? REACH_EXACT : everything ? REACH_PUBLIC : REACH_PRIVATE;
    return NULL;
}

static const char *parse_name(char *name, struct host_pattern *out) {
    if (text_after(name, "*.")) {
        out->kind = HOST_SUBDOMAINS;
        name += 2;
    }
    if (text_ends_with(name, ".")) name[strlen(name) - 1] = '\0';
    if (strlen(name) > MAX_HOST_NAME) return "a host name has at most 253 characters";
    if (strchr(name, ',')) return "give one host at a time";
    if (strchr(name, '@')) return "give the host alone, with no user";
    if (strchr(name, '*'))
        return isdigit((unsigned char)*name) ? "write a range of addresses as in 10.20.0.0/16"
                                             : "a wildcard can only come first, as in *.example.com";
    const char *label = name;
    for (char *at = name;; at++) {
        if (*at && *at != '.') {
            if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_')
                return "a host name holds letters, digits, - and _; write an international name in its xn-- "
                       "form";
            *at = (char)tolower((unsigned char)*at);
            continue;
        }
        if (at == label || at - label > MAX_LABEL) return "each part of a host name has 1 to 63 characters";
        if (!*at) break;
        label = at + 1;
    }
    /* Resolvers read 2130706433, 0177.0.0.1 and 0x7f.1 as addresses, each in its own way. */
    if (!label[strspn(label, "0123456789")] || text_after(label, "0x"))
        return "write an address as four decimal numbers with no leading zeros";
    out->name = name;
    out->reach = out->kind == HOST_NAME ? REACH_EXACT : REACH_PUBLIC;
    return NULL;
}

const char *host_pattern_parse_in_place(char *host, struct host_pattern *out) {
    *out = (struct host_pattern){0};
    if (strstr(host, "://")) return "give the host alone, with no scheme or path, as in example.com:443";
    const char *problem = split_port(&host, &out->port);
    if (problem) return problem;
    if (text_equal(host, "*")) {
        out->kind = HOST_ANY;
        return NULL;
    }
    char *slash = strchr(host, '/');
    if (slash) *slash = '\0';
    unsigned width = address_parse(host, &out->address);
    if (width) return parse_prefix(slash ? slash + 1 : NULL, width, out);
    return slash ? "give the host alone, with no path" : parse_name(host, out);
}

const char *host_pattern_parse(const char *text, struct host_pattern *out) {
    return host_pattern_parse_in_place(text_trim(text), out);
}

/* Also of a scheme such as git+https. 0 if it is unknown. */
static uint16_t port_of_scheme(const char *scheme) {
    static const struct {
        const char *scheme;
        uint16_t port;
    } known[] = {{"https", 443}, {"wss", 443}, {"http", 80}, {"ws", 80}, {"ssh", 22}, {"git", 9418}};
    const char *plus = strrchr(scheme, '+');
    for (size_t i = 0; i < COUNT(known); i++)
        if (strcasecmp(plus ? plus + 1 : scheme, known[i].scheme) == 0) return known[i].port;
    return 0;
}

const char *host_pattern_of_url(const char *url, bool implies_port) {
    const char *mark = strstr(url, "://"), *start = mark ? mark + strlen("://") : url;
    char *authority = text_slice(start, strcspn(start, "/?#")), *at = strrchr(authority, '@');
    char *host = at ? at + 1 : authority, *colon = strchr(host, ':');
    uint16_t port = mark ? port_of_scheme(text_slice(url, (size_t)(mark - url))) : 0;
    struct host_pattern pattern;
    if (!mark && at && colon && !isdigit((unsigned char)colon[1])) {
        *colon = '\0';
        port = port_of_scheme("ssh");
    }
    if (host_pattern_parse_in_place(host, &pattern)) return NULL;
    /* An address before a slash is a mistyped range. */
    if (!mark && !at && pattern.kind == HOST_RANGE) return NULL;
    if (!pattern.port && implies_port) pattern.port = port;
    return host_pattern_text(&pattern);
}

static const char *range_text(const struct host_pattern *range) {
    char address[INET6_ADDRSTRLEN];
    bool v4 = address_is_v4(&range->address);
    address_text(&range->address, address);
    const char *bits =
        range->prefix < ADDRESS_BITS ? text_format("/%u", range->prefix - (v4 ? MAPPED_BITS : 0)) : "";
    return text_format(!v4 && range->port ? "[%s%s]" : "%s%s", address, bits);
}

const char *host_pattern_text(const struct host_pattern *pattern) {
    const char *host = "*";
    switch (pattern->kind) {
    case HOST_NAME: host = pattern->name; break;
    case HOST_SUBDOMAINS: host = text_format("*.%s", pattern->name); break;
    case HOST_RANGE: host = range_text(pattern); break;
    case HOST_ANY: break;
    }
    return pattern->port ? text_format("%s:%u", host, pattern->port) : host;
}

static bool is_subdomain(const char *name, const char *parent) {
    size_t length = strlen(name), tail = strlen(parent);
    return length > tail && name[length - tail - 1] == '.' && text_equal(name + length - tail, parent);
}

static bool covers_host(const struct host_pattern *outer, const struct host_pattern *inner) {
    switch (outer->kind) {
    case HOST_ANY: return true;
    case HOST_NAME: return inner->kind == HOST_NAME && text_equal(outer->name, inner->name);
    case HOST_SUBDOMAINS:
        return inner->name && (is_subdomain(inner->name, outer->name) ||
                               (inner->kind == HOST_SUBDOMAINS && text_equal(inner->name, outer->name)));
    case HOST_RANGE: break;
    }
    return inner->kind == HOST_RANGE && inner->prefix >= outer->prefix &&
           address_is_v4(&inner->address) == address_is_v4(&outer->address) &&
           address_within(&inner->address, &outer->address, outer->prefix);
}

bool host_pattern_covers(const struct host_pattern *outer, const struct host_pattern *inner) {
    return (!outer->port || outer->port == inner->port) && covers_host(outer, inner);
}

bool host_pattern_meet(const struct host_pattern *a, const struct host_pattern *b, struct host_pattern *out) {
    if (a->port && b->port && a->port != b->port) return false;
    if (covers_host(a, b))
        *out = *b;
    else if (covers_host(b, a))
        *out = *a;
    else
        return false;
    out->port = a->port ? a->port : b->port;
    out->reach = a->reach < b->reach ? a->reach : b->reach;
    return true;
}

enum reach host_pattern_needs(const struct host_pattern *pattern) {
    /* An upstream proxy resolves names itself, where the address guard cannot check the result. So these are
     * guarded by name. */
    static const char *const metadata[] = {"metadata",      "metadata.google.internal",   "metadata.goog",
                                           "instance-data", "instance-data.ec2.internal", NULL};
    if (pattern->kind == HOST_RANGE) return address_needs(&pattern->address);
    return pattern->kind == HOST_NAME && words_find(metadata, pattern->name) >= 0 ? REACH_EXACT
                                                                                  : REACH_PUBLIC;
}
