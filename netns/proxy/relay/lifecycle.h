/* Takes each connection through its phases: checked against the policy, dialled, relayed and closed. */
#pragma once

#include "netns/proxy/relay/connection.h"

/* Takes `fd`. `to` is NULL if the client will say where it wants to go. */
void connection_open(struct proxy *proxy, int fd, enum role role, const struct endpoint *to);
/* For a client whose connect waits. `on_outcome` may be called before this returns. */
void connection_prepare(struct proxy *proxy, struct client_connect *handshake, enum role role,
                        const struct endpoint *to);
/* These end the handshake, with no further call to it. The first takes `fd`, and follows an outcome of 0. */
void connection_attach(struct connection *connection, int fd);
void connection_cancel(struct connection *connection);
/* For one that waits for an answer. NULL refuses it. */
void connection_answer(struct connection *connection, const struct host_pattern *allowed);
/* When the rules have changed or expired: cuts what they refuse, and settles the questions that they decide.
 * `before` is as for review_connection. */
void connections_review(struct proxy *proxy, const struct network_spec *before);
/* Call it when the sandbox has ended. Each connection then ends once it has delivered what the sandbox
 * sent. */
void connections_drain(struct proxy *proxy);
/* Ends the connections that are still dialling or in a TLS handshake. With `all`, also those that are
 * relaying. */
void connections_abandon(struct proxy *proxy, bool all);
