/* A connection to a bound host: the proxy terminates TLS on both sides, and injects secrets into requests. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Starts both handshakes, from the ClientHello that is held. False if memory has run out. */
MUST_USE bool broker_begin(struct connection *connection);
/* Advances both handshakes. It records the event for a failure. */
enum handshake broker_handshake(struct connection *connection);
/* Returns FLOW_SPENT if the client's next bytes may be inspected, or else the state of the outgoing flow. */
enum flow_state broker_await_reply(struct connection *connection);
/* Queues the head of an allowed request, with its secrets injected. False if the buffers are full. */
MUST_USE bool broker_forward(struct connection *connection, const struct http_request *request);
void broker_end(struct connection *connection);
