#include "netns/proxy/broker/inject.h"

#include "base/format/base64.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/broker/mask.h"

/* The most that Basic credentials may decode to. */
enum { MAX_BASIC_BYTES = 32 << 10 };

static bool may_carry(const struct binding *binding, struct bytes name) {
    return http_is(name, "authorization") || http_is(name, "x-api-key") || http_is(name, binding->header);
}

static const struct binding *binding_at(const struct injection *injection, struct bytes name, const char *at,
                                        size_t left) {
    EACH (binding, &injection->network->bindings)
        if (*at == *binding->placeholder && *binding->secret && left >= strlen(binding->placeholder) &&
            memcmp(at, binding->placeholder, strlen(binding->placeholder)) == 0 && may_carry(binding, name) &&
            network_binds(binding, injection->to))
            return binding;
    return NULL;
}

static const struct binding *find(const struct injection *injection, struct bytes name, struct bytes value,
                                  size_t *at) {
    const struct binding *binding = NULL;
    for (*at = 0; *at < value.length; ++*at)
        if ((binding = binding_at(injection, name, (const char *)value.data + *at, value.length - *at)))
            break;
    return binding;
}

/* Replaces only the first placeholder, so that a request grows by at most one secret for each header. */
static bool add_injected(const struct injection *injection, struct bytes name, struct bytes value,
                         struct buf *out) {
    size_t at = 0;
    const struct binding *binding = find(injection, name, value, &at);
    if (!buf_add(out, value.data, at)) return false;
    if (!binding) return true;
    injection->injected(injection, binding);
    at += strlen(binding->placeholder);
    return buf_add(out, binding->secret, strlen(binding->secret)) &&
           buf_add(out, (const char *)value.data + at, value.length - at);
}

static const char basic[] = "Basic ";

/* False unless the field holds Basic credentials. */
static bool decode_basic(struct bytes name, struct bytes value, char out[MAX_BASIC_BYTES], size_t *length) {
    if (!http_is(name, "authorization") || !http_starts_with(value, basic)) return false;
    if (value.length > MAX_BASIC_BYTES) return false;
    return base64_decode((const char *)value.data + strlen(basic), value.length - strlen(basic), out, length);
}

/* GitLab's LFS hands a client its own Authorization back, to be used next. The client gets that masked. */
static void remember_masked(const struct injection *injection, const char *encoded) {
    char *masked = text_format("%s", encoded);
    if (mask_in_place(masked, strlen(masked))) issued_add(injection->to, masked, encoded);
}

static const char *unmasked(const struct injection *injection, struct bytes name, struct bytes value) {
    if (!http_is(name, "authorization") || !http_starts_with(value, basic) ||
        !memchr(value.data, '*', value.length))
        return NULL;
    return issued_real_value(injection->to, text_slice(value.data, value.length) + strlen(basic));
}

bool inject_value(const struct injection *injection, struct bytes name, struct bytes value, struct buf *out) {
    static char decoded[MAX_BASIC_BYTES], encoded[BASE64_SIZE(2 * MAX_BASIC_BYTES)];
    const char *echoed = unmasked(injection, name, value);
    if (echoed) return buf_printf(out, "%s%s", basic, echoed);
    struct bytes pair = {decoded, 0};
    size_t unused = 0;
    if (!decode_basic(name, value, decoded, &pair.length) || !find(injection, name, pair, &unused))
        return add_injected(injection, name, value, out);
    struct buf real = {0};
    bool added = add_injected(injection, name, pair, &real) && real.length <= 2 * sizeof decoded;
    if (added) base64_encode(real.data, real.length, encoded);
    if (added) remember_masked(injection, encoded);
    buf_clear(&real);
    return added && buf_add(out, basic, strlen(basic)) && buf_add(out, encoded, strlen(encoded));
}
