#include "netns/proxy/intercept/http2_stream.h"

#include "netns/proxy/broker/mask.h"

/* All that a window invites may have to be held, so the streams of all connections share one amount. */
enum { SHARED_WINDOW_BYTES = 4 << 20, MAX_WINDOW_BYTES = 1 << 20 };

typedef VEC(nghttp2_nv) header_list;

static size_t all_streams;

struct stream *stream_create(struct http2 *http2, int32_t client_id) {
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream) return NULL;
    stream->client.id = client_id;
    LIST_INSERT_HEAD(&http2->streams, stream, link);
    http2->stream_count++;
    all_streams++;
    return stream;
}

static void clear_block(struct half *half) {
    for (size_t i = 0; i < COUNT(half->pseudo); i++) buf_clear(&half->pseudo[i]);
    buf_clear(&half->fields);
}

static void reset_half(nghttp2_session *peer, struct half *half, uint32_t error) {
    if (half->id && !half->is_closed && !half->is_reset)
        nghttp2_submit_rst_stream(peer, NGHTTP2_FLAG_NONE, half->id, error);
    half->is_reset = true;
}

static void stream_reset(struct http2 *http2, struct stream *stream, uint32_t error) {
    reset_half(http2->client, &stream->client, error);
    reset_half(http2->server, &stream->server, NGHTTP2_CANCEL);
}

static bool add_part(struct buf *out, const struct buf *part, const char *after) {
    return buf_add(out, part->data, part->length) && buf_add(out, after, strlen(after));
}

/* As HTTP/1.1 has it, so that one parser and one decision serve both versions. */
static bool write_request_head(const struct half *half, struct buf *head) {
    const struct buf *authority = &half->pseudo[PSEUDO_AUTHORITY];
    return add_part(head, &half->pseudo[PSEUDO_METHOD_OR_STATUS], " ") &&
           add_part(head, &half->pseudo[PSEUDO_PATH],
                    authority->length ? " HTTP/1.1\r\nhost: " : " HTTP/1.1\r\n") &&
           (!authority->length || add_part(head, authority, "\r\n")) && add_part(head, &half->fields, "\r\n");
}

static void begin_exchange(struct http2 *http2, struct stream *stream, bool ends) {
    struct buf head = {0};
    struct http_request request;
    const char *problem = write_request_head(&stream->client, &head)
                              ? http_parse_request(head.data, head.length, &(size_t){0}, &request)
                              : BUFFERS_FULL;
    if (!problem && request.length != head.length) problem = "its HTTP request is malformed";
    if (!problem && !(stream->exchange = exchange_begin(&http2->session->route, buf_bytes(&head), !ends)))
        problem = BUFFERS_FULL;
    buf_clear(&head);
    if (!problem) return;
    connection_note(http2->session->connection,
                    text_equal(problem, BUFFERS_FULL) ? VERDICT_CAPACITY : VERDICT_MALFORMED, problem);
    stream_reset(http2, stream, NGHTTP2_PROTOCOL_ERROR);
}

void stream_on_request_block(struct http2 *http2, struct stream *stream, bool ends) {
    if (!stream->client.has_head)
        begin_exchange(http2, stream, ends);
    else if (stream->exchange)
        exchange_end_request(stream->exchange, buf_bytes(&stream->client.fields));
    stream->client.has_head = true;
    clear_block(&stream->client);
}

/* A field with a secret stays out of HPACK's table, where the lengths of others would give it away. */
static void add_header(header_list *list, struct bytes name, struct bytes value) {
    bool is_secret = mask_in_place(text_slice(value.data, value.length), value.length);
    PUSH(list, (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length,
                            is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE});
}

static struct bytes bytes_of(const char *text) { return (struct bytes){text, strlen(text)}; }

static void add_fields(header_list *list, struct bytes fields) {
    for (struct http_field field; fields.length && http_take_field(&fields, &field);)
        if (!http_is(field.name, "host")) add_header(list, field.name, field.value);
}

static struct bytes after_first_line(struct bytes head) {
    const char *end = (const char *)head.data + head.length;
    return http_span((const char *)memchr(head.data, '\n', head.length) + 1, end);
}

static header_list headers_of_reply(const struct buf *head) {
    header_list list = {0};
    add_header(&list, bytes_of(":status"), (struct bytes){head->data + strlen("HTTP/1.1 "), 3});
    add_fields(&list, after_first_line(buf_bytes(head)));
    return list;
}

static void submit_interim(struct http2 *http2, const struct stream *stream, const struct buf *head) {
    ARENA_SCOPE;
    const header_list list = headers_of_reply(head);
    nghttp2_submit_headers(http2->client, NGHTTP2_FLAG_NONE, stream->client.id, NULL, list.items, list.count,
                           NULL);
}

static const char *begin_reply(struct http2 *http2, struct stream *stream, struct buf *head, bool ends) {
    struct exchange *exchange = stream->exchange;
    struct http_reply reply;
    if (!buf_printf(head, "HTTP/1.1 ") ||
        !add_part(head, &stream->server.pseudo[PSEUDO_METHOD_OR_STATUS], "\r\n") ||
        !add_part(head, &stream->server.fields, ""))
        return BUFFERS_FULL;
    const char *problem = http_parse_reply(buf_bytes(head), &reply);
    if (problem) return problem;
    if (reply.status < HTTP_OK) {
        exchange_mask_interim(exchange, head);
        if (nghttp2_session_get_outbound_queue_size(http2->client) < MAX_HEADERS)
            submit_interim(http2, stream, head);
        return NULL;
    }
    stream->server.has_head = true;
    exchange_begin_reply(exchange, head, !ends && !http_is_exactly(exchange->request.method, "HEAD"));
    if (ends) exchange_end_reply(exchange, (struct bytes){0});
    return NULL;
}

void stream_on_reply_block(struct http2 *http2, struct stream *stream, bool ends) {
    struct buf head = {0};
    bool are_trailers = stream->server.has_head;
    const char *problem = are_trailers ? NULL : begin_reply(http2, stream, &head, ends);
    if (problem) exchange_fail(stream->exchange, problem);
    if (are_trailers) exchange_end_reply(stream->exchange, buf_bytes(&stream->server.fields));
    buf_clear(&head);
    clear_block(&stream->server);
}

static ssize_t provide(nghttp2_session *peer, int32_t id, uint8_t *into, size_t room, uint32_t *flags,
                       nghttp2_data_source *source, void *unused) {
    struct outgoing *message = source->ptr;
    size_t length = message->body.length < room ? message->body.length : room;
    (void)unused;
    if (!message->is_ready || (!length && !message->has_ended)) return NGHTTP2_ERR_DEFERRED;
    if (length) memcpy(into, message->body.data, length);
    buf_consume(&message->body, length);
    if (message->body.length || !message->has_ended) return (ssize_t)length;
    *flags |= NGHTTP2_DATA_FLAG_EOF | (message->trailers.length ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
    if (!message->trailers.length) return (ssize_t)length;
    ARENA_SCOPE;
    header_list list = {0};
    add_fields(&list, buf_bytes(&message->trailers));
    return nghttp2_submit_trailer(peer, id, list.items, list.count) == 0
               ? (ssize_t)length
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* gRPC tells a reply that is only trailers by its being one frame. */
static bool is_only_a_head(const struct outgoing *message) {
    return message->has_ended && !message->body.length && !message->trailers.length;
}

static void submit_request(struct http2 *http2, struct stream *stream) {
    ARENA_SCOPE;
    const struct http_request *request = &stream->exchange->request;
    struct outgoing *message = &stream->exchange->to_server;
    const nghttp2_data_provider body = {{.ptr = message}, provide};
    const struct bytes fields = after_first_line(buf_bytes(&message->head));
    struct bytes authority = {0};
    header_list list = {0};
    http_find_field(fields, "host", &authority);
    add_header(&list, bytes_of(":method"), request->method);
    add_header(&list, bytes_of(":scheme"), bytes_of(http2->session->route.has_tls ? "https" : "http"));
    add_header(&list, bytes_of(":authority"), authority);
    add_header(&list, bytes_of(":path"), request->path);
    add_fields(&list, fields);
    int32_t id = http2->server_is_gone
                     ? -1
                     : nghttp2_submit_request(http2->server, NULL, list.items, list.count,
                                              is_only_a_head(message) ? NULL : &body, stream);
    buf_clear(&message->head);
    if (id > 0)
        stream->server.id = id;
    else
        stream_reset(http2, stream, NGHTTP2_REFUSED_STREAM);
}

static void submit_reply(struct http2 *http2, struct stream *stream) {
    ARENA_SCOPE;
    struct outgoing *message = &stream->exchange->to_client;
    const nghttp2_data_provider body = {{.ptr = message}, provide};
    const header_list list = headers_of_reply(&message->head);
    stream->reply_is_submitted = true;
    if (nghttp2_submit_response(http2->client, stream->client.id, list.items, list.count,
                                is_only_a_head(message) ? NULL : &body) != 0)
        stream_reset(http2, stream, NGHTTP2_INTERNAL_ERROR);
    buf_clear(&message->head);
}

static int32_t stream_window(void) {
    size_t share = SHARED_WINDOW_BYTES / all_streams;
    if (buf_is_scarce() || share < NGHTTP2_INITIAL_WINDOW_SIZE) return NGHTTP2_INITIAL_WINDOW_SIZE;
    return share < MAX_WINDOW_BYTES ? (int32_t)share : MAX_WINDOW_BYTES;
}

static void credit(nghttp2_session *peer, const struct half *half) {
    if (!half->id || half->is_closed || half->is_reset) return;
    int32_t left = nghttp2_session_get_stream_local_window_size(peer, half->id), window = stream_window();
    if (left >= 0 && left <= window / 2)
        nghttp2_submit_window_update(peer, NGHTTP2_FLAG_NONE, half->id, window - left);
}

static void advance_request(struct http2 *http2, struct stream *stream) {
    struct exchange *exchange = stream->exchange;
    struct outgoing *request = &exchange->to_server;
    struct buf interim = {0};
    if (exchange->owes_continue && buf_printf(&interim, "HTTP/1.1 100\r\n"))
        submit_interim(http2, stream, &interim);
    exchange->owes_continue = false;
    buf_clear(&interim);
    if (request->is_ready && !exchange->is_refused && !stream->server.id) submit_request(http2, stream);
    if (stream->server.is_closed) buf_clear(&request->body);
    if (exchange->is_refused)
        reset_half(http2->server, &stream->server, NGHTTP2_CANCEL);
    else if (stream->server.id && (request->body.length || request->has_ended))
        nghttp2_session_resume_data(http2->server, stream->server.id);
    if (!request->has_ended && (!request->is_ready || !is_backlog(request->body.length)))
        credit(http2->client, &stream->client);
}

static void advance_reply(struct http2 *http2, struct stream *stream) {
    const struct exchange *exchange = stream->exchange;
    const struct outgoing *reply = &exchange->to_client;
    bool server_is_done = stream->server.is_closed || exchange->is_refused,
         is_cut_short = stream->server.is_closed && !exchange->reply_has_ended && !exchange->is_refused;
    if (reply->is_ready && !stream->reply_is_submitted &&
        (!exchange->waits_for_body || exchange->to_server.has_ended))
        submit_reply(http2, stream);
    else if (is_cut_short && (!reply->is_ready || !reply->body.length))
        stream_reset(http2, stream, stream->server.error ? stream->server.error : NGHTTP2_INTERNAL_ERROR);
    else if (stream->reply_is_submitted && (reply->body.length || reply->has_ended))
        nghttp2_session_resume_data(http2->client, stream->client.id);
    /* RFC 9113 section 8.1: the client need not send the rest. Some take that for an error, so our own
     * refusal leaves it to them. */
    if (stream->client.is_answered && server_is_done && !exchange->is_refused)
        reset_half(http2->client, &stream->client, NGHTTP2_NO_ERROR);
    if (exchange_wants_reply(exchange)) credit(http2->server, &stream->server);
}

bool stream_advance(struct http2 *http2, struct stream *stream) {
    struct exchange *exchange = stream->exchange;
    if (!exchange) return false;
    if (exchange->has_failed) stream_reset(http2, stream, NGHTTP2_INTERNAL_ERROR);
    /* What a client sent whole before its connection ended is still delivered. */
    bool is_delivering = http2->session->client.has_ended && exchange->to_server.has_ended;
    bool is_complete = stream->client.is_answered && exchange->to_server.has_ended;
    if (stream->client.is_closed && (stream->client.error || !is_delivering) && !is_complete)
        reset_half(http2->server, &stream->server, NGHTTP2_CANCEL);
    if (stream->server.is_reset && (stream->client.is_reset || stream->client.is_closed)) return false;
    advance_request(http2, stream);
    bool advanced = exchange_advance_reply(exchange);
    if (!exchange->has_failed && !stream->client.is_reset && !stream->client.is_closed)
        advance_reply(http2, stream);
    return advanced;
}

void stream_free(struct http2 *http2, struct stream *stream) {
    all_streams--;
    clear_block(&stream->client);
    clear_block(&stream->server);
    exchange_free(stream->exchange);
    LIST_REMOVE(stream, link);
    http2->stream_count--;
    free(stream);
}
