/* What a command says to a run that is going on, through the run's SOCK_SEQPACKET socket: a challenge, one
 * request, and its reply. */
#pragma once

#include "base/format/codec.h"

enum { MAX_CONTROL_BYTES = 64 << 10, NONCE_DIGITS = 32, CONTROL_MILLISECONDS = 5000 };

enum control_kind {
    CONTROL_ALLOW,
    CONTROL_REVOKE,
    CONTROL_PUBLISH_PORT,
    CONTROL_STOP,
    CONTROL_EXEC,
    CONTROL_KIND_COUNT
};

struct control_request {
    const char *nonce;
    uint32_t kind;
    const char *subject; /* a host, or a pair of ports */
    uint32_t seconds;    /* how long a host stays allowed, or 0 for the whole run; the grace before a kill */
};

struct control_reply {
    uint32_t has_failed;
    const char *text; /* why it has; or else a note for the user, or "" */
};

struct bytes control_encode_request(struct control_request *request);
MUST_USE bool control_decode_request(struct bytes input, struct control_request *out, struct error *err);
struct bytes control_encode_reply(struct control_reply *reply);
MUST_USE bool control_decode_reply(struct bytes input, struct control_reply *out, struct error *err);
