#include "netns/proxy/broker/inject.h"

#include "base/format/base64.h"

#include <strings.h>

/* Of Basic authentication, decoded. */
enum { MAX_BASIC_BYTES = 32 << 10 };

static bool may_carry(const struct binding *binding, struct bytes name) {
    return http_is(name, "authorization") || http_is(name, "x-api-key") || http_is(name, binding->header);
}

static const struct binding *binding_at(const struct swap *swap, struct bytes name, const char *at,
                                        size_t left) {
    EACH (binding, &swap->network->bindings)
        if (*at == *binding->placeholder && left >= strlen(binding->placeholder) &&
            memcmp(at, binding->placeholder, strlen(binding->placeholder)) == 0 && may_carry(binding, name) &&
            network_binds(binding, swap->to))
            return binding;
    return NULL;
}

static const struct binding *find(const struct swap *swap, struct bytes name, struct bytes value,
                                  size_t *at) {
    const struct binding *binding = NULL;
    for (*at = 0; *at < value.length; ++*at)
        if ((binding = binding_at(swap, name, (const char *)value.data + *at, value.length - *at))) break;
    return binding;
}

/* Only the first, so that a request grows by no more than a secret for each header. */
static bool add_swapped(const struct swap *swap, struct bytes name, struct bytes value, struct store *out) {
    size_t at = 0;
    const struct binding *binding = find(swap, name, value, &at);
    if (!store_add(out, value.data, at)) return false;
    if (!binding) return true;
    swap->swapped(swap, binding);
    at += strlen(binding->placeholder);
    return store_add(out, binding->secret, strlen(binding->secret)) &&
           store_add(out, (const char *)value.data + at, value.length - at);
}

bool swap_value(void *argument, struct bytes name, struct bytes value, struct store *out) {
    static const char basic[] = "Basic ";
    static char decoded[MAX_BASIC_BYTES], encoded[BASE64_SIZE(2 * MAX_BASIC_BYTES)];
    const struct swap *swap = argument;
    struct bytes pair = {decoded, 0};
    size_t unused = 0;
    if (!http_is(name, "authorization") || value.length < strlen(basic) || value.length > sizeof decoded ||
        strncasecmp(value.data, basic, strlen(basic)) != 0 ||
        !base64_decode((const char *)value.data + strlen(basic), value.length - strlen(basic), decoded,
                       &pair.length) ||
        !find(swap, name, pair, &unused))
        return add_swapped(swap, name, value, out);
    struct store real = {0};
    bool added = add_swapped(swap, name, pair, &real) && real.length <= 2 * sizeof decoded;
    if (added) base64_encode(real.data, real.length, encoded);
    store_clear(&real);
    return added && store_add(out, basic, strlen(basic)) && store_add(out, encoded, strlen(encoded));
}
