/* Writes the head of a request as a proxy passes it on. */
#pragma once

#include "netns/proxy/buf.h"
#include "netns/proxy/http/request.h"

/* Appends a field's value to `out`, changed or not. */
typedef MUST_USE bool http_value_writer(void *argument, struct bytes name, struct bytes value,
                                        struct buf *out);

/* The head is for the server `to`. If `absolute`, it is addressed to an upstream proxy, and loses its Upgrade
 * field. `write_value` may be NULL. False if the buffers are full. */
MUST_USE bool http_forward_request(const struct http_request *request, const struct endpoint *to,
                                   bool absolute, http_value_writer *write_value, void *argument,
                                   struct buf *out);
