/* Decides whether an open connection may stay, after the rules have changed. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Why it has to be cut, or NULL. `before` is the rules that held until now, as they were sent. */
const char *review_connection(const struct connection *connection, const struct network_spec *before);
