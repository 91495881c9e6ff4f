/* The part of decide_request for a host that has rules. It allocates from the current arena. */
#pragma once

#include "netns/proxy/relay/decide.h"

struct decision decide_by_rules(const struct network_spec *network, const struct endpoint *to,
                                const struct http_request *request, const struct request_body *body);
/* The name of a field by which servers let a client replace the method, the path or the host; or NULL. */
const char *overriding_field(struct bytes fields);
