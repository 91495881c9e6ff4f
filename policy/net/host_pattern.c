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

static bool is_label_character(char letter) {
    return isalnum((unsigned char)letter) || letter == '-' || letter == '_';
}

/* Takes a first label that has a wildcard off `*name`. Any other fault is left for the rest of the name. */
static const char *split_wildcard(char **name, struct host_pattern *out) {
    char *label = *name, *dot = strchr(label, '.'), *star = strchr(label, '*');
    if (!star || !dot || star > dot) return NULL;
    for (char *at = label; at < dot; at++) {
        if (at != star && !is_label_character(*at)) return NULL;
        *at = (char)tolower((unsigned char)*at);
    }
    if (star == label && star[1] != '.' && star[1] != '-')
        return "that would match other people's domains; put a dot after the wildcard, as in *.example.com";
    if (dot - label > MAX_LABEL) return "each part of a host name has 1 to 63 characters";
    *dot = '\0';
    *name = dot + 1;
    out->kind = HOST_SUBDOMAINS;
    out->label = text_equal(label, "*") ? NULL : label;
    return NULL;
}

static const char *parse_name(char *name, struct host_pattern *out) {
    const char *problem = split_wildcard(&name, out);
    if (problem) return problem;
    if (text_ends_with(name, ".")) name[strlen(name) - 1] = '\0';
    if (strlen(name) > MAX_HOST_NAME) return "a host name has at most 253 characters";
    if (strchr(name, ',')) return "give one host at a time";
    if (strchr(name, '@')) return "give the host alone, with no user";
    if (strchr(name, '*'))
        return isdigit((unsigned char)*name) ? "write a range of addresses as in 10.20.0.0/16"
                                             : "a wildcard can only come first, or once in the first label, "
                                               "as in *.example.com or db*.example.com";
    const char *label = name;
    for (char *at = name;; at++) {
        if (*at && *at != '.') {
            if (!is_label_character(*at))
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

static bool has_label(const struct host_pattern *pattern) { return pattern->label && *pattern->label; }

const char *host_pattern_text(const struct host_pattern *pattern) {
    const char *host = "*";
    switch (pattern->kind) {
    case HOST_NAME: host = pattern->name; break;
    case HOST_SUBDOMAINS:
        host = text_format("%s.%s", has_label(pattern) ? pattern->label : "*", pattern->name);
        break;
    case HOST_RANGE: host = range_text(pattern); break;
    case HOST_ANY: break;
    }
    return pattern->port ? text_format("%s:%u", host, pattern->port) : host;
}

static bool is_subdomain(const char *name, const char *parent) {
    size_t length = strlen(name), tail = strlen(parent);
    return length > tail && name[length - tail - 1] == '.' && text_equal(name + length - tail, parent);
}

/* If `label` has a wildcard too, this holds only where that falls within the pattern's. */
static bool label_matches(const char *pattern, const char *label, size_t length) {
    size_t head = strcspn(pattern, "*");
    const char *end = pattern + head + (pattern[head] == '*');
    size_t tail = strlen(end);
    return length >= head + tail && memcmp(pattern, label, head) == 0 &&
           memcmp(end, label + length - tail, tail) == 0;
}

static bool covers_label(const struct host_pattern *outer, const struct host_pattern *inner) {
    if (inner->kind == HOST_SUBDOMAINS)
        return has_label(inner) && text_equal(outer->name, inner->name) &&
               label_matches(outer->label, inner->label, strlen(inner->label));
    const char *dot = inner->kind == HOST_NAME ? strchr(inner->name, '.') : NULL;
    return dot && text_equal(outer->name, dot + 1) &&
           label_matches(outer->label, inner->name, (size_t)(dot - inner->name));
}

/* One pattern may fix the start of the label, and the other its end. Labels in which the two overlap are left
 * out. */
static bool meet_labels(const struct host_pattern *a, const struct host_pattern *b,
                        struct host_pattern *out) {
    if (!has_label(a) || !has_label(b) || !text_equal(a->name, b->name)) return false;
    const char *start = strcspn(a->label, "*") > strcspn(b->label, "*") ? a->label : b->label;
    const char *end = strchrnul(start == a->label ? b->label : a->label, '*');
    struct host_pattern both = *a;
    both.label = text_format("%.*s%s", (int)strcspn(start, "*"), start, end);
    if (!covers_label(a, &both) || !covers_label(b, &both)) return false;
    *out = both;
    return true;
}

static bool covers_host(const struct host_pattern *outer, const struct host_pattern *inner) {
    switch (outer->kind) {
    case HOST_ANY: return true;
    case HOST_NAME: return inner->kind == HOST_NAME && text_equal(outer->name, inner->name);
    case HOST_SUBDOMAINS:
        if (has_label(outer)) return covers_label(outer, inner);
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
    else if (!meet_labels(a, b, out))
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
