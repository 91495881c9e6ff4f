/* An intercepted connection to svc.test:443 with no sockets, for unit tests and fuzz targets. */
#pragma once

#include "netns/proxy/intercept/session.h"

#define TEST_PLACEHOLDER "aasm-token"
#define TEST_SECRET "dummy-secret"

struct memory_session {
    struct connection connection;
    struct session session;
    struct buffer at_client, at_server; /* all that each has been sent */
    struct egress_event last_problem;   /* zeroed if there was none */
};

/* Binds the test's secret to the host. */
struct network_spec network_with_secret(void);
/* Adds a rule on the host, as in "GET,PUT /a/b", or "git /repository" with any branches after it. */
void network_add_rule(struct network_spec *network, uint32_t tier, const char *text);

/* One at a time, in the current arena. */
struct memory_session *memory_session_open(struct network_spec network, const struct protocol *protocol);
/* These go on until nothing more happens. */
void memory_session_receive(struct memory_session *memory, struct peer *from, struct bytes bytes);
void memory_session_hang_up(struct memory_session *memory, struct peer *from);
void memory_session_close(struct memory_session *memory);
