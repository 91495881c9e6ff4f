/* Writes the head of a request as a proxy passes it on. */
#pragma once

#include "netns/proxy/buf.h"
#include "netns/proxy/http/request.h"

/* Appends a field's line to `out`, changed or not; or nothing. */
typedef MUST_USE bool http_field_writer(void *argument, const struct http_field *field, struct buf *out);

/* The head is for the server `to`. If `absolute`, it is addressed to an upstream proxy, and loses its Upgrade
 * field. The empty line is left to the caller. `write_field` may be NULL. False if the buffers are full. */
MUST_USE bool http_forward_head(const struct http_request *request, const struct endpoint *to, bool absolute,
                                http_field_writer *write_field, void *argument, struct buf *out);
