/* Holds back the bytes from the sandbox that name a host, until decide.c has allowed them. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Reads the head of a request to the explicit proxy, and sets the connection's role and destination. Returns
 * FLOW_SPENT once they are set. */
enum flow_state filter_first_request(struct connection *connection, enum verdict *refusal);
/* Sets up the inspector for a connection that has just been dialled. */
void filter_begin(struct connection *connection);
/* Whether what the server has sent stays in its socket, for the session that the client is about to start. */
bool filter_holds_reply(const struct connection *connection);
/* Like flow_pump, for the flow out of the sandbox. It records the event for a refusal. */
enum flow_state filter_pump(struct connection *connection);
