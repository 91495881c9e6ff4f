/* Masks a stream that is made of messages. Each is sent on whole as soon as it has come, since its reader may
 * answer before any more follows. */
#pragma once

#include "netns/proxy/broker/mask.h"

/* A compressed message of gRPC is sent on decoded, and so is held until its length is known. */
enum { MAX_DECODED_MESSAGE_BYTES = 8 << 20 };

enum message_framing {
    FRAMING_NONE,
    FRAMING_GRPC,      /* a flags byte and a length of 4 bytes, as gRPC-Web and Connect have too */
    FRAMING_WEBSOCKET, /* RFC 6455, from a server, with no extension */
};

/* Zeroed, but for `framing`, is the start. */
struct message_masker {
    enum message_framing framing;
    struct masker data, control;
    uint8_t header[10];
    size_t header_length;
    bool in_payload;
    uint64_t left;
    struct inflater *inflater; /* within a compressed message; or NULL */
    struct buf decoded;
    uint8_t opcode; /* for the next WebSocket fragment that is sent on */
};

/* Returns NULL, or why the stream cannot go on. */
const char *message_masker_add(struct message_masker *masker, struct bytes more, struct buf *out);
void message_masker_release(struct message_masker *masker);
