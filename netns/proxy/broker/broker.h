/* A connection to a bound host: TLS is ended on both sides, and each request passes through the swap. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Starts both handshakes, from the ClientHello that is held. False if memory has run out. */
MUST_USE bool broker_begin(struct connection *connection);
/* A failure has been noted by the time it is returned. */
enum handshake broker_handshake(struct connection *connection);
/* As flow_pump's results: FLOW_SPENT if the next bytes may be looked at. */
enum flow_state broker_await_reply(struct connection *connection);
/* Queues the head of an allowed request, with its secrets injected. False if the buffers are full. */
MUST_USE bool broker_forward(struct connection *connection, const struct http_request *request);
void broker_end(struct connection *connection);
