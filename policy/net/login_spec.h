/* What the proxy is told of a tool's OAuth login. Its hosts are the bindings that have no name. */
#pragma once

#include "policy/net/endpoint.h"

/* The names are those of RFC 6749 and OpenID Connect, but for the last. */
#define TOKEN_KINDS(X)                                                                                       \
    X(TOKEN_ACCESS, "access_token")                                                                          \
    X(TOKEN_REFRESH, "refresh_token") X(TOKEN_ID, "id_token") X(TOKEN_API_KEY, "api_key")
enum token_kind { TOKEN_KINDS(AS_ENUM) TOKEN_KIND_COUNT };
extern const char *const token_kind_names[];

enum login_url_kind {
    LOGIN_URL_TOKEN,      /* RFC 6749, and RFC 8693 for an API key */
    LOGIN_URL_REVOCATION, /* RFC 7009 */
    LOGIN_URL_KEY,        /* creates an API key for the bearer */
    LOGIN_URL_COUNT,
};

struct login_url {
    struct endpoint host;
    const char *path; /* "" if the tool has no such URL */
};

/* No text is NULL, unless all are. */
struct login_spec {
    const char *store; /* the directory that holds the tokens; NULL or "" if no login is brokered */
    const char *tool;
    const char *sign_in_command; /* with which the user changes the account */
    struct login_url urls[LOGIN_URL_COUNT];
    const char *key_field;     /* in the reply of LOGIN_URL_KEY */
    const char *account_field; /* in the reply of LOGIN_URL_TOKEN; "" for the ID token's subject */
    const char *prefixes[TOKEN_KIND_COUNT]; /* of placeholders */
    uint32_t is_sign_in;                    /* the user ran that command */
    uint32_t has_other_access;              /* an agent can be at work with no login, by a key or a gateway */
    strings passed_keys;                    /* secrets that the user passes in as they are */
};
