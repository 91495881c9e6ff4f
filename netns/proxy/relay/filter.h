/* Decides what of the tree's bytes may go on to the server. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Reads a proxy request's head, and sets the role and the destination. FLOW_SPENT says that it has. */
enum flow_state filter_first_request(struct connection *connection, enum verdict *refusal);
/* Readies the inspector for a connection that has just been dialled. */
void filter_begin(struct connection *connection);
/* As flow_pump, for the flow out of the tree. A refusal has been noted by the time it is returned. */
enum flow_state filter_pump(struct connection *connection);
