#include "policy/net/upstream_proxy.h"

#include "base/format/base64.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_URL_BYTES = 4096, DEFAULT_PORT = 80 };

static struct buffer percent_decoded(const char *text, size_t length) {
    struct buffer out = {0};
    for (size_t at = 0; at < length; at++) {
        char byte = text[at];
        if (byte == '%' && at + 2 < length && isxdigit((unsigned char)text[at + 1]) &&
            isxdigit((unsigned char)text[at + 2])) {
            byte = (char)strtoul(text_slice(text + at + 1, 2), NULL, 16);
            at += 2;
        }
        buffer_add(&out, &byte, 1);
    }
    return out;
}

static const char *basic_authorization(const char *user_info, size_t length) {
    struct buffer plain = percent_decoded(user_info, length);
    if (!memchr(user_info, ':', length)) buffer_add(&plain, ":", 1);
    char *encoded = arena_alloc(BASE64_SIZE(plain.length), 1);
    base64_encode(plain.data, plain.length, encoded);
    return text_format("Basic %s", encoded);
}

static const char *parse_url(const char *url, struct upstream_proxy *out) {
    const char *scheme_end = strstr(url, "://");
    if (strlen(url) > MAX_URL_BYTES) return "it is longer than 4096 bytes; shorten it";
    if (scheme_end && strncasecmp(url, "http://", strlen("http://")) != 0)
        return "only an http:// proxy can be chained to; name one, or unset the variable";
    const char *host = scheme_end ? scheme_end + strlen("://") : url, *at = strrchr(host, '@');
    if (at) out->authorization = basic_authorization(host, (size_t)(at - host));
    if (at) host = at + 1;
    return endpoint_parse(host, strcspn(host, "/"), DEFAULT_PORT, &out->proxy)
               ? NULL
               : "it is not a proxy's address; write http://[USER:PASSWORD@]HOST:PORT";
}

/* As in curl, the lower-case variable wins. */
static const char *name_in_use(const struct host_env *host_env, const char *lower, const char *upper) {
    return host_env_getenv(host_env, lower) ? lower : upper;
}

static bool read_upstream_proxy(const struct host_env *host_env, const char *name, struct upstream_proxy *out,
                                struct error *err) {
    const char *url = host_env_getenv(host_env, name), *problem = url ? parse_url(text_trim(url), out) : NULL;
    return !problem || error_set(err, 0, "$%s: %s", name, problem);
}

/* A name stands for its subdomains too. What cannot be read exempts nothing, as in other programs. */
static void read_exemptions(const char *list, host_patterns *out) {
    for (size_t length; *list; list += length ? length : 1) {
        struct host_pattern pattern;
        length = strcspn(list, ", \t");
        if (!length || host_pattern_parse(text_slice(list, length) + (*list == '.'), &pattern)) continue;
        PUSH(out, pattern);
        if (pattern.kind != HOST_NAME) continue;
        pattern.kind = HOST_SUBDOMAINS;
        PUSH(out, pattern);
    }
}

bool upstream_proxies_read(const struct host_env *host_env, struct upstream_proxies *out, struct error *err) {
    const char *exempt = host_env_getenv(host_env, name_in_use(host_env, "no_proxy", "NO_PROXY"));
    *out = (struct upstream_proxies){.secure.authorization = "", .plain.authorization = ""};
    if (exempt) read_exemptions(exempt, &out->exempt);
    return read_upstream_proxy(host_env, name_in_use(host_env, "https_proxy", "HTTPS_PROXY"), &out->secure,
                               err) &&
           read_upstream_proxy(host_env, name_in_use(host_env, "http_proxy", "HTTP_PROXY"), &out->plain, err);
}

const struct upstream_proxy *upstream_proxies_choose(const struct upstream_proxies *upstream_proxies,
                                                     const struct endpoint *to, bool plain_http) {
    const struct upstream_proxy *upstream = plain_http && upstream_proxies->plain.proxy.port
                                                ? &upstream_proxies->plain
                                                : &upstream_proxies->secure;
    /* To a proxy on another machine, loopback would mean that machine. */
    return upstream->proxy.port && !endpoint_is_loopback(to) && !endpoint_find(&upstream_proxies->exempt, to)
               ? upstream
               : NULL;
}

bool upstream_proxies_is_variable(const char *name) {
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "no_proxy"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(name, names[i]) == 0) return true;
    return false;
}
