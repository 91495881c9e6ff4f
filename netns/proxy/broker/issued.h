/* The cookies and tokens that bound hosts have issued in this run. When there are too many, the oldest is
 * forgotten. */
#pragma once

#include "base/format/codec.h"
#include "netns/proxy/http/syntax.h"
#include "policy/net/endpoint.h"

enum { MAX_ISSUED = 1024, MAX_ISSUED_BYTES = 8 << 10, MAX_ISSUING_BODY_BYTES = 1 << 20 };
/* A request for a token is smaller than this. */
enum { MAX_ASKING_BODY_BYTES = 16 << 10 };

/* These allocate from the current arena. A cookie is NAME=VALUE. */
/* `real` is what is sent in its place, or NULL. */
void issued_add(const struct endpoint *by, const char *token, const char *real);
bool issued_by(const struct endpoint *host, const char *token);
/* NULL unless issued_add was given one. */
const char *issued_real_value(const struct endpoint *host, const char *token);
/* Forgets each token that has one, since it holds a secret that has been replaced. */
void issued_forget_real_values(void);

/* Whether it was in a URL that the host gave, as this query parameter. */
bool issued_in_url(const struct endpoint *host, const struct http_parameter *parameter);

/* A host that repeats a token from the request has not issued it. */
struct issuer {
    const struct endpoint *host;
    struct bytes request_head, request_body;
    bool has_more_body; /* than `request_body` holds */
};

/* From Set-Cookie, and from the URLs of Location and Link. Without `any_cookie`, only Cloudflare's cookies,
 * which stand for no account. */
void issued_learn_from_fields(const struct issuer *by, struct bytes fields, bool any_cookie);
/* Whether a successful reply of this type, to this request, could be one that issues tokens. */
bool issued_may_be_in_body(struct bytes method, struct bytes path, struct bytes content_type);
void issued_learn_from_body(const struct issuer *by, struct bytes content_type, struct bytes body);
