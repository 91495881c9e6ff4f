#include "netns/proxy/broker/exclusive.h"

#include "base/format/base64.h"
#include "base/format/url.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/broker/login.h"
#include "netns/proxy/http/syntax.h"

#include <strings.h>

/* What may stand beside a credential of ours, such as a user's name, is shorter. */
enum { MAX_COMPANION_BYTES = 64, MAX_SCHEME_BYTES = 20 };

static const char *const credential_fields[] = {"authorization",
                                                "x-api-key",
                                                "api-key",
                                                "apikey",
                                                "x-goog-api-key",
                                                "anthropic-api-key",
                                                "x-auth-token",
                                                "x-auth-key",
                                                "x-access-token",
                                                "x-authorization",
                                                "private-token",
                                                "job-token",
                                                "deploy-token",
                                                "x-github-token",
                                                "x-vault-token",
                                                "x-nuget-apikey",
                                                "x-jfrog-art-api",
                                                "x-amz-security-token",
                                                "x-session-token",
                                                "circle-token",
                                                "dd-api-key",
                                                "ocp-apim-subscription-key",
                                                NULL};

bool exclusive_is_credential_parameter(const char *name) {
    static const char *const names[] = {"access_token",  "accesstoken",      "api_key",   "api-key",
                                        "apikey",        "x-api-key",        "key",       "token",
                                        "auth_token",    "private_token",    "job_token", "oauth_token",
                                        "bearer_token",  "client_secret",    "password",  "jwt",
                                        "authorization", "x-amz-credential", NULL};
    return words_find(names, name) >= 0;
}

const char *exclusive_without_scheme(const char *value) {
    size_t word = strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-");
    return word && word <= MAX_SCHEME_BYTES && value[word] == ' ' ? value + word + strspn(value + word, " ")
                                                                  : value;
}

const char *exclusive_plain_cookie(const char *pair) {
    const char *equals = strchrnul(pair, '=');
    return text_format("%s=%s", text_trim(text_slice(pair, (size_t)(equals - pair))),
                       text_replace(text_trim(equals + (*equals == '=')), "\"", ""));
}

static bool is_harmless(const char *companion) {
    return strlen(companion) <= MAX_COMPANION_BYTES && !strpbrk(companion, " \t,;") &&
           !text_may_hold_token(companion);
}

struct check {
    const struct network_spec *network;
    const struct endpoint *to;
};

/* A placeholder is no credential to any host, whichever it is bound to. */
static bool is_ours(const struct check *check, const char *token) {
    if (!*token || issued_by(check->to, token) || login_admits(check->network, check->to, token)) return true;
    EACH (binding, &check->network->bindings) {
        const char *at = strstr(token, binding->placeholder);
        if (at && is_harmless(text_slice(token, (size_t)(at - token))) &&
            is_harmless(at + strlen(binding->placeholder)))
            return true;
    }
    return false;
}

/* Hosts take a token as either half of the pair. */
static bool is_our_basic(const struct check *check, const char *encoded) {
    char *pair = arena_alloc(strlen(encoded) + 1, 1);
    size_t length = 0;
    if (!base64_decode(encoded, strlen(encoded), pair, &length)) return false;
    pair[length] = '\0';
    const char *colon = strchrnul(pair, ':'), *user = text_slice(pair, (size_t)(colon - pair)),
               *password = colon + (*colon == ':');
    bool user_is_ours = is_ours(check, user), password_is_ours = is_ours(check, password);
    return strlen(pair) == length &&
           ((user_is_ours && password_is_ours) || (*password && password_is_ours && is_harmless(user)) ||
            (*user && user_is_ours && is_harmless(password)));
}

static bool is_our_value(const struct check *check, const char *value) {
    const char *token = exclusive_without_scheme(value);
    if (token != value && strncasecmp(value, "Basic ", strlen("Basic ")) == 0)
        return issued_by(check->to, token) || is_our_basic(check, token);
    return strcasecmp(value, "Bearer") == 0 || is_ours(check, token);
}

static bool is_credential_field(const struct check *check, const char *name) {
    EACH (binding, &check->network->bindings)
        if (text_equal(text_replace(binding->header, "_", "-"), name) && network_binds(binding, check->to))
            return true;
    return words_find(credential_fields, name) >= 0;
}

static bool has_foreign_cookie(const struct check *check, const char *value) {
    const strings pairs = text_split(value, ';');
    EACH (pair, &pairs) {
        const char *cookie = exclusive_plain_cookie(*pair), *content = strchr(cookie, '=') + 1;
        if (!issued_by(check->to, cookie) && !is_ours(check, content)) return true;
    }
    return false;
}

/* Browsers cannot set a WebSocket's headers, so APIs take a key as a subprotocol. */
static bool has_foreign_subprotocol(const struct check *check, struct bytes list) {
    for (struct bytes element; http_take_element(&list, &element);) {
        const char *name = text_slice(element.data, element.length);
        if ((strcasestr(name, "key.") || strcasestr(name, "bearer") || strcasestr(name, "token.")) &&
            !is_ours(check, name))
            return true;
    }
    return false;
}

static const char *find_in_field(const struct check *check, const struct http_field *field) {
    const char *name = http_name_for_servers(field->name),
               *value = text_slice(field->value.data, field->value.length);
    if (text_equal(name, "cookie")) return has_foreign_cookie(check, value) ? "a cookie" : NULL;
    bool foreign = text_equal(name, "sec-websocket-protocol")
                       ? has_foreign_subprotocol(check, field->value)
                       : is_credential_field(check, name) && !is_our_value(check, value);
    return foreign ? text_format("the header %s", name) : NULL;
}

const char *exclusive_find_foreign(const struct network_spec *network, const struct endpoint *to,
                                   struct bytes fields, struct bytes query) {
    const struct check check = {network, to};
    if (!network_is_exclusive(network, to)) return NULL;
    for (struct http_field field; fields.length && http_take_field(&fields, &field);) {
        const char *where = find_in_field(&check, &field);
        if (where) return where;
    }
    for (struct http_parameter parameter; http_take_parameter(&query, &parameter);)
        if (exclusive_is_credential_parameter(parameter.name) && !issued_in_url(to, &parameter) &&
            !is_ours(&check, parameter.value))
            return text_format("the query parameter %s", parameter.name);
    return NULL;
}
