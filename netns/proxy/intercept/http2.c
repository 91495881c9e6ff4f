/* HTTP/2, by nghttp2: one session with the client, and one with the server. A stream gets credit only for
 * what has been sent on, so a slow reader slows the sender, and holds up no other stream. */
#include "base/os/clock.h"
#include "netns/proxy/intercept/http2_stream.h"

enum { MAX_STREAMS = 100, MAX_RESETS = 1000, RESET_WINDOW_MILLISECONDS = 10000 };
enum { CONNECTION_WINDOW_BYTES = 16 << 20 };

static struct stream *stream_of(nghttp2_session *peer, int32_t id) {
    return nghttp2_session_get_stream_user_data(peer, id);
}

static struct half *half_of(const struct http2 *http2, const nghttp2_session *peer, struct stream *stream) {
    return peer == http2->client ? &stream->client : &stream->server;
}

/* A stream that the client has reset counts until the server knows, so resets cannot open more at once. */
static int on_begin_headers(nghttp2_session *peer, const nghttp2_frame *frame, void *argument) {
    struct http2 *http2 = argument;
    if (peer != http2->client || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    struct stream *stream =
        http2->stream_count < 2 * (size_t)MAX_STREAMS ? stream_create(http2, frame->hd.stream_id) : NULL;
    if (!stream)
        return nghttp2_submit_rst_stream(peer, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                         NGHTTP2_REFUSED_STREAM);
    return nghttp2_session_set_stream_user_data(peer, frame->hd.stream_id, stream);
}

static struct buf *place_of_pseudo(struct half *half, struct bytes name) {
    if (http_is(name, ":method") || http_is(name, ":status")) return &half->pseudo[PSEUDO_METHOD_OR_STATUS];
    if (http_is(name, ":path")) return &half->pseudo[PSEUDO_PATH];
    return http_is(name, ":authority") ? &half->pseudo[PSEUDO_AUTHORITY] : NULL;
}

static bool keep_header(struct half *half, struct bytes name, struct bytes value) {
    struct buf *pseudo = place_of_pseudo(half, name), *fields = &half->fields;
    const struct buf *authority = &half->pseudo[PSEUDO_AUTHORITY];
    if (http_starts_with(name, ":")) return !pseudo || buf_add(pseudo, value.data, value.length);
    if (http_is(name, "host") && authority->length && value.length == authority->length &&
        memcmp(value.data, authority->data, value.length) == 0)
        return true;
    return buf_add(fields, name.data, name.length) && buf_add(fields, ": ", 2) &&
           buf_add(fields, value.data, value.length) && buf_add(fields, "\r\n", CRLF_BYTES);
}

/* nghttp2 has checked that neither has a line break or a NUL. */
static int on_header(nghttp2_session *peer, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *argument) {
    struct http2 *http2 = argument;
    struct stream *stream = stream_of(peer, frame->hd.stream_id);
    (void)flags;
    if (!stream) return 0;
    struct half *half = half_of(http2, peer, stream);
    bool is_client = peer == http2->client, fits = half->fields.length + name_length + value_length <
                                                   (is_client ? MAX_HEAD_BYTES : MAX_REPLY_HEAD_BYTES);
    if (fits && keep_header(half, (struct bytes){name, name_length}, (struct bytes){value, value_length}))
        return 0;
    connection_note(http2->session->connection,
                    !fits ? is_client ? VERDICT_MALFORMED : VERDICT_FAILED : VERDICT_CAPACITY,
                    fits        ? BUFFERS_FULL
                    : is_client ? "the head of its HTTP request is larger than 64 KiB"
                                : "the head of its reply is larger than 80 KiB");
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *peer, uint8_t flags, int32_t id, const uint8_t *data, size_t length,
                   void *argument) {
    struct http2 *http2 = argument;
    struct stream *stream = stream_of(peer, id);
    (void)flags;
    if (!stream || !stream->exchange) return 0;
    (peer == http2->client ? exchange_add_request_body
                           : exchange_add_reply_body)(stream->exchange, (struct bytes){data, length});
    return 0;
}

static void count_reset(struct http2 *http2) {
    int64_t now = clock_milliseconds();
    if (now - http2->resets_since > RESET_WINDOW_MILLISECONDS) {
        http2->resets_since = now;
        http2->resets = 0;
    }
    if (++http2->resets > MAX_RESETS)
        session_fail(http2->session, VERDICT_MALFORMED, "it reset more than 1000 HTTP/2 streams in 10 s");
}

/* The client's open streams go on, and it takes its next ones to a new connection. */
static void send_client_away(const struct http2 *http2) {
    nghttp2_submit_goaway(http2->client, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(http2->client), NGHTTP2_NO_ERROR, NULL, 0);
}

static int on_frame(nghttp2_session *peer, const nghttp2_frame *frame, void *argument) {
    struct http2 *http2 = argument;
    struct stream *stream = stream_of(peer, frame->hd.stream_id);
    bool is_client = peer == http2->client, ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_GOAWAY && !is_client) send_client_away(http2);
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        (is_client ? stream_on_request_block : stream_on_reply_block)(http2, stream, ends);
    if (stream && stream->exchange && frame->hd.type == NGHTTP2_DATA && ends)
        (is_client ? exchange_end_request : exchange_end_reply)(stream->exchange, (struct bytes){0});
    return 0;
}

static int on_frame_sent(nghttp2_session *peer, const nghttp2_frame *frame, void *argument) {
    struct stream *stream = stream_of(peer, frame->hd.stream_id);
    if (stream && (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
        frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        half_of(argument, peer, stream)->is_answered = true;
    return 0;
}

/* It counts the streams that the client reset, and those that it made nghttp2 reset. */
static int on_close(nghttp2_session *peer, int32_t id, uint32_t error, void *argument) {
    struct http2 *http2 = argument;
    struct stream *stream = stream_of(peer, id);
    if (!stream) return 0;
    struct half *half = half_of(http2, peer, stream);
    half->is_closed = true;
    half->error = error;
    if (peer == http2->client && !half->is_answered && !half->is_reset) count_reset(http2);
    return 0;
}

static bool configure(nghttp2_session *peer, bool with_client) {
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, with_client ? MAX_HEAD_BYTES : MAX_REPLY_HEAD_BYTES},
        {with_client ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         with_client ? MAX_STREAMS : 0}};
    return nghttp2_submit_settings(peer, NGHTTP2_FLAG_NONE, settings, COUNT(settings)) == 0;
}

static bool create_sessions(struct http2 *http2, nghttp2_session_callbacks *callbacks,
                            nghttp2_option *option) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(option, true);
    /* Until the server has stated its limit. Some end the connection at a stream too many. */
    nghttp2_option_set_peer_max_concurrent_streams(option, 1);
    nghttp2_option_set_no_closed_streams(option, true);
    nghttp2_option_set_max_send_header_block_length(option, 2 * (size_t)MAX_REPLY_HEAD_BYTES);
    return nghttp2_session_server_new2(&http2->client, callbacks, http2, option) == 0 &&
           nghttp2_session_client_new2(&http2->server, callbacks, http2, option) == 0 &&
           configure(http2->client, true) && configure(http2->server, false);
}

static bool begin(struct session *session) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    struct http2 *http2 = session->state = calloc(1, sizeof *http2);
    if (!http2) return false;
    http2->session = session;
    bool created = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0 &&
                   create_sessions(http2, callbacks, option);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    return created;
}

/* A peer that does not read its answers, as to PINGs, is not read either. */
static bool receive(struct http2 *http2, nghttp2_session *from, struct peer *peer) {
    if (!peer->input.length || nghttp2_session_get_outbound_queue_size(from) > MAX_RESETS) return false;
    ssize_t used = nghttp2_session_mem_recv(from, (const uint8_t *)peer->input.data, peer->input.length);
    buf_clear(&peer->input);
    return used >= 0 ||
           session_fail(http2->session, from == http2->client ? VERDICT_MALFORMED : VERDICT_FAILED,
                        nghttp2_strerror((int)used));
}

/* Only the streams' windows hold a sender back. If the connection's did, streams that wait could use it up,
 * and stop the one that they wait for. */
static void credit_connection(nghttp2_session *peer) {
    int32_t left = nghttp2_session_get_local_window_size(peer);
    if (left <= CONNECTION_WINDOW_BYTES / 2)
        nghttp2_submit_window_update(peer, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES - left);
}

static bool transmit(struct http2 *http2, nghttp2_session *to, struct peer *peer) {
    size_t before = peer->output.length;
    const uint8_t *data = NULL;
    credit_connection(to);
    for (ssize_t length = 0;
         peer->output.length < BACKLOG_BYTES && (length = nghttp2_session_mem_send(to, &data));)
        if (length < 0 || !buf_add(&peer->output, data, (size_t)length))
            return session_fail(http2->session, VERDICT_CAPACITY, BUFFERS_FULL);
    return peer->output.length > before;
}

static bool is_over(nghttp2_session *with, const struct peer *peer) {
    return (peer->has_ended && !peer->input.length) ||
           (!nghttp2_session_want_read(with) && !nghttp2_session_want_write(with));
}

/* Nothing more is sent to it, so nghttp2 makes no further use of these streams. */
static void lose_server(struct http2 *http2) {
    struct stream *stream = NULL;
    http2->server_is_gone = true;
    LIST_FOREACH(stream, &http2->streams, link) stream->server.is_closed |= stream->server.id != 0;
    send_client_away(http2);
}

static bool advance_streams(struct http2 *http2, bool *has_unsent) {
    bool advanced = false;
    for (struct stream *stream = LIST_FIRST(&http2->streams), *next = NULL; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        advanced |= stream_advance(http2, stream);
        const struct half *server = &stream->server;
        *has_unsent |= server->id && !server->is_closed && !server->is_reset && !server->is_answered &&
                       stream->exchange->to_server.has_ended;
        if (stream->client.is_closed && (!server->id || server->is_closed)) stream_free(http2, stream);
    }
    return advanced;
}

static bool step(struct session *session) {
    struct http2 *http2 = session->state;
    bool has_unsent = false, advanced = receive(http2, http2->client, &session->client);
    if (!http2->server_is_gone) advanced |= receive(http2, http2->server, &session->server);
    if (session->has_failed) return true;
    if (!http2->server_is_gone && is_over(http2->server, &session->server)) lose_server(http2);
    advanced |= advance_streams(http2, &has_unsent);
    if (!http2->server_is_gone) advanced |= transmit(http2, http2->server, &session->server);
    advanced |= transmit(http2, http2->client, &session->client);
    return advanced || (session->is_closing = is_over(http2->client, &session->client) && !has_unsent);
}

static void release(struct session *session) {
    struct http2 *http2 = session->state;
    if (!http2) return;
    for (struct stream *stream = LIST_FIRST(&http2->streams), *next = NULL; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_free(http2, stream);
    }
    nghttp2_session_del(http2->client);
    nghttp2_session_del(http2->server);
    free(http2);
}

const struct protocol http2_protocol = {begin, step, release};
