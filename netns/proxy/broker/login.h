/* Brokers a tool's OAuth login. These allocate from the current arena, except where they say otherwise. */
#pragma once

#include "netns/proxy/buf.h"
#include "netns/proxy/proxy.h"
#include "netns/proxy/relay/decide.h"

/* The most of a request or a reply that is held. */
enum { MAX_LOGIN_BODY_BYTES = 256 << 10 };

#define LOGIN_IN_EVENTS "the login"

/* Whether a credential in a request to `to` is one that the login lets through. */
bool login_admits(const struct network_spec *network, const struct endpoint *to, const char *token);
/* A refusal that says how the user changes the account. */
struct decision login_refusing(const struct login_spec *spec, const char *why);
/* The value of a field that goes to `to` over TLS, with the token if it is that token's placeholder. */
struct bytes login_inject(struct proxy *proxy, const struct endpoint *to, const struct http_field *field);

/* NULL unless the request, which came over TLS and is allowed, concerns a login. login_end frees it. */
struct login_exchange *login_begin(struct proxy *proxy, const struct endpoint *to,
                                   const struct http_request *request);
/* Each gets a whole body, decoded, and may change it. A refusal is recorded, and sent to the client instead.
 */
struct decision login_rewrite_request(struct login_exchange *login, struct buf *body);
struct decision login_rewrite_reply(struct login_exchange *login, unsigned status, struct buf *body);
/* Accepts NULL. */
void login_end(struct login_exchange *login);
