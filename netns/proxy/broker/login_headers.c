/* The login's part in ordinary requests to its hosts. */
#include "netns/proxy/access.h"
#include "netns/proxy/broker/exclusive.h"
#include "netns/proxy/broker/login.h"
#include "netns/proxy/broker/login_state.h"

bool login_admits(const struct network_spec *network, const struct endpoint *to, const char *token) {
    struct login_tokens tokens;
    if (!network_has_login(network, to)) return false;
    if (login_placeholder_kind(&network->login, token) != TOKEN_KIND_COUNT) return true;
    if (network_has_key(network, to)) return false;
    return strings_contain(&network->login.passed_keys, token) ||
           (login_state_get(&tokens) && tokens.is_unbrokered);
}

struct decision login_refusing(const struct login_spec *spec, const char *why) {
    return decision_refusing(VERDICT_OTHER_ACCOUNT, "%s; to sign in or change accounts, run: %s", why,
                             spec->sign_in_command);
}

/* The other tokens go only to the URLs that take them. */
struct bytes login_inject(struct proxy *proxy, const struct endpoint *to, const struct http_field *field) {
    const struct login_spec *spec = &proxy->network.login;
    struct login_tokens tokens;
    if ((!http_is(field->name, "authorization") && !http_is(field->name, "x-api-key")) ||
        !network_has_login(&proxy->network, to) || !access_to_login(proxy, to))
        return field->value;
    const char *value = text_slice(field->value.data, field->value.length),
               *placeholder = exclusive_without_scheme(value);
    const enum token_kind kind = login_placeholder_kind(spec, placeholder);
    if ((kind != TOKEN_ACCESS && kind != TOKEN_API_KEY) || !login_state_get(&tokens)) return field->value;
    const char *real = login_real_token(spec, &tokens, placeholder);
    if (!real) return field->value;
    proxy_note(proxy, SUBJECT_CREDENTIAL, VERDICT_ALLOWED, to, LOGIN_IN_EVENTS);
    value = text_format("%s%s", placeholder == value ? "" : "Bearer ", real);
    return (struct bytes){value, strlen(value)};
}
