/* Reads a request to one of a login's URLs, and writes it anew, so that the server reads what was judged.
 * These are pure, and allocate from the current arena. */
#pragma once

#include "base/format/json_read.h"
#include "netns/proxy/http/request.h"
#include "policy/net/login_spec.h"

enum { MAX_LOGIN_PARAMETERS = 64 };

enum login_encoding { ENCODING_OTHER, ENCODING_JSON, ENCODING_FORM };

/* The URL that a server could take the path for; or LOGIN_URL_COUNT. */
enum login_url_kind login_request_url(const struct login_spec *spec, const struct http_request *request);
/* NULL, or how it differs from a plain POST to that URL. Such a request could get a reply of another shape.
 */
const char *login_request_problem(const struct login_url *url, const struct endpoint *to,
                                  const struct http_request *request);
enum login_encoding login_request_encoding(const struct http_request *request);

/* An object. NULL if the body is malformed, or has a name twice or one that is not in lower case. */
struct json_object *login_parameters_parse(enum login_encoding encoding, struct bytes body);
const char *login_parameters_format(enum login_encoding encoding, struct json_object *parameters);
