/* The state of an HTTP/2 connection, which http2.c and http2_stream.c share. Each stream of the client's has
 * one to the server. */
#pragma once

#include "netns/proxy/intercept/session.h"

#include <nghttp2/nghttp2.h>

/* A stream as one peer knows it. */
struct half {
    int32_t id;                   /* 0 until there is one */
    struct buf pseudo[3], fields; /* of the header block that is being received */
    bool has_head, is_answered, is_closed, is_reset;
    uint32_t error; /* once it is closed */
};

enum pseudo_field { PSEUDO_METHOD_OR_STATUS, PSEUDO_PATH, PSEUDO_AUTHORITY };

struct stream {
    LIST_ENTRY(stream) link;
    struct half client, server;
    struct exchange *exchange; /* NULL until its head has come */
    bool reply_is_submitted;
};

struct http2 {
    struct session *session;
    nghttp2_session *client, *server;
    LIST_HEAD(, stream) streams;
    size_t stream_count;
    unsigned resets;
    int64_t resets_since;
    bool server_is_gone;
};

/* NULL if memory has run out. */
struct stream *stream_create(struct http2 *http2, int32_t client_id);
/* A header block has been received whole. */
void stream_on_request_block(struct http2 *http2, struct stream *stream, bool ends);
void stream_on_reply_block(struct http2 *http2, struct stream *stream, bool ends);
/* Submits what can be sent, and gives credit for what has been. Returns whether it did anything. */
bool stream_advance(struct http2 *http2, struct stream *stream);
void stream_free(struct http2 *http2, struct stream *stream);
