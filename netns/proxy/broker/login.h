/* Brokers a tool's OAuth login. These allocate from the current arena, except where they say otherwise. */
#pragma once

#include "netns/proxy/buf.h"
#include "netns/proxy/proxy.h"
#include "netns/proxy/relay/decide.h"

/* The most of a request or a reply that is held. */
enum { MAX_LOGIN_BODY_BYTES = 256 << 10 };

/* From malloc, in one piece; NULL unless the request, which came over TLS and is allowed, concerns a login.
 */
struct login_exchange *login_begin(struct proxy *proxy, const struct endpoint *to,
                                   const struct http_request *request);
/* Each gets a whole body, decoded, and may change it. A refusal is recorded, and sent to the client instead.
 */
struct decision login_rewrite_request(struct login_exchange *login, struct buf *body);
struct decision login_rewrite_reply(struct login_exchange *login, unsigned status, struct buf *body);
