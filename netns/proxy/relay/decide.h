/* Decides on what a client asks for inside a connection to `to`, a destination that is already allowed. */
#pragma once

#include "netns/event.h"
#include "netns/proxy/http/request.h"

struct decision {
    enum verdict verdict;
    char detail[ENDPOINT_TEXT_SIZE]; /* for the event that records a refusal */
    char grant[ENDPOINT_TEXT_SIZE];  /* the same */
    bool needs_body;                 /* there is no verdict yet: ask again with more of it */
    bool is_about_refs;              /* the body is a push whose commands were read */
};

/* As much of a request's body as has come. */
struct request_body {
    struct bytes start;
    bool is_whole;
};

/* Every HTTP request that the proxy can read is decided here before any of it is sent on, whatever its
 * version, and with or without TLS. `body` is NULL unless the connection is intercepted, as each to a bound
 * host or one with rules is. */
struct decision decide_request(const struct network_spec *network, const struct endpoint *to,
                               const struct http_request *request, const struct request_body *body);
/* For the fields that follow the body of an intercepted request. */
struct decision decide_trailers(const struct network_spec *network, const struct endpoint *to,
                                struct bytes fields);
/* For the server name in a TLS ClientHello. */
struct decision decide_server_name(const struct network_spec *network, const struct endpoint *to,
                                   const struct endpoint *name);

struct decision decision_refusing(enum verdict verdict, const char *format, ...) PRINTF(2);
