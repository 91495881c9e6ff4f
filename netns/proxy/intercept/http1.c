/* HTTP/1, with one exchange at a time. A pipelined request waits, since after a 101 its bytes would belong to
 * another protocol. */
#include "netns/proxy/http/framing.h"
#include "netns/proxy/intercept/session.h"
#include "netns/proxy/relay/inspect.h"

/* One message, as it is received and as it is sent on. */
struct direction {
    size_t searched;
    bool has_head, until_close, has_ended;
    struct http_body body;
    uint64_t content_left; /* before the next line of the framing */
    struct buf trailers;
    bool head_is_sent, sends_chunks, is_sent;
};

struct http1 {
    struct exchange *exchange; /* or NULL */
    struct direction request, reply;
    bool has_switched, is_last;
};

static bool fail_for_room(struct session *session) {
    return session_fail(session, VERDICT_CAPACITY, BUFFERS_FULL);
}

/* Takes the next part of a body from `input`, and gives its content to `add`. Returns NULL, or what is wrong.
 */
static const char *read_body(struct direction *direction, struct buf *input, struct exchange *exchange,
                             void (*add)(struct exchange *exchange, struct bytes more)) {
    while (input->length && !direction->has_ended) {
        uint64_t size = 0;
        if (direction->content_left || direction->until_close) {
            size = direction->until_close || input->length < direction->content_left
                       ? input->length
                       : direction->content_left;
            add(exchange, (struct bytes){input->data, (size_t)size});
            if (!direction->until_close) direction->content_left -= size;
        } else {
            bool in_trailers = direction->body.next == BODY_TRAILER;
            const char *problem = http_body_step(&direction->body, input->data, input->length, &size);
            if (problem || !size) return problem;
            size_t line = (size_t)((char *)memchr(input->data, '\n', input->length) + 1 - input->data);
            if (in_trailers && direction->trailers.length + line > MAX_HEAD_BYTES)
                return "its trailers are larger than 64 KiB";
            if (in_trailers && line > CRLF_BYTES && !buf_add(&direction->trailers, input->data, line))
                return BUFFERS_FULL;
            direction->content_left = size - line;
            size = line;
        }
        buf_consume(input, (size_t)size);
        direction->has_ended =
            !direction->until_close && !direction->content_left && direction->body.next == BODY_END;
    }
    return NULL;
}

static void expect_body(struct direction *direction, bool chunked, uint64_t length, bool until_close) {
    direction->has_head = true;
    direction->body = http_body_start(chunked, 0);
    direction->content_left = chunked ? 0 : length;
    direction->until_close = until_close;
    direction->has_ended = !chunked && !length && !until_close;
    direction->sends_chunks = chunked;
}

static bool read_request_head(struct session *session, struct http1 *http1) {
    struct buf *input = &session->client.input;
    struct event *timer = &session->connection->timer;
    struct http_request request = {0};
    /* What a server sends to no request, such as a 408 before it closes, is for nobody. */
    if (session->server.has_ended || session->server.input.length) return session->is_closing = true;
    buf_consume(input, inspect_empty_lines(input->data, input->length));
    const char *problem =
        input->length ? http_parse_request(input->data, input->length, &http1->request.searched, &request)
                      : NULL;
    if (problem) return session_fail(session, VERDICT_MALFORMED, problem);
    if (!request.length) {
        if (input->length && !event_pending(timer, EV_TIMEOUT, NULL)) timer_start(timer, INPUT_MILLISECONDS);
        return session->is_closing = session->client.has_ended;
    }
    event_del(timer);
    expect_body(&http1->request, request.chunked, request.content_length, false);
    /* A client of a plain proxy may ask for another host next. */
    http1->is_last = session->connection->role == ROLE_PLAIN_HTTP;
    http1->exchange = exchange_begin(&session->route, (struct bytes){input->data, request.length},
                                     !http1->request.has_ended);
    buf_consume(input, request.length);
    return http1->exchange || fail_for_room(session);
}

static bool read_request_body(struct session *session, struct http1 *http1) {
    struct exchange *exchange = http1->exchange;
    struct buf *input = &session->client.input;
    size_t before = input->length;
    if (http1->request.has_ended ||
        (exchange->to_server.is_ready && is_backlog(exchange->to_server.body.length)))
        return false;
    const char *problem = read_body(&http1->request, input, exchange, exchange_add_request_body);
    if (problem) return session_fail(session, VERDICT_MALFORMED, problem);
    if (http1->request.has_ended) exchange_end_request(exchange, buf_bytes(&http1->request.trailers));
    return input->length < before;
}

static bool add_text(struct buf *out, const char *text) { return buf_add(out, text, strlen(text)); }

static bool write_head(struct direction *direction, struct outgoing *message, const char *more,
                       struct buf *out) {
    direction->head_is_sent = true;
    return buf_move(out, &message->head) && add_text(out, more) && add_text(out, "\r\n");
}

static bool write_body(struct direction *direction, struct outgoing *message, struct buf *out) {
    size_t length = message->body.length;
    bool chunks = direction->sends_chunks;
    if (length && chunks && !buf_printf(out, "%zx\r\n", length)) return false;
    if (!buf_move(out, &message->body) || (length && chunks && !add_text(out, "\r\n"))) return false;
    direction->is_sent = message->has_ended;
    return !direction->is_sent || !chunks ||
           (add_text(out, "0\r\n") && buf_move(out, &message->trailers) && add_text(out, "\r\n"));
}

static bool can_write(const struct direction *direction, const struct outgoing *message,
                      const struct buf *out) {
    return message->is_ready && !direction->is_sent && !is_backlog(out->length) &&
           (!direction->head_is_sent || message->body.length || message->has_ended);
}

static bool write_request(struct session *session, struct http1 *http1) {
    struct outgoing *request = &http1->exchange->to_server;
    struct direction *direction = &http1->request;
    struct buf *out = &session->server.output;
    if (http1->exchange->is_refused || !can_write(direction, request, out)) return false;
    direction->sends_chunks &= request->length == LENGTH_AS_RECEIVED;
    if ((!direction->head_is_sent && !write_head(direction, request, "", out)) ||
        !write_body(direction, request, out))
        fail_for_room(session);
    return true;
}

static void begin_reply(struct http1 *http1, const struct http_reply *reply, struct buf *head) {
    struct exchange *exchange = http1->exchange;
    bool is_empty = reply->status == HTTP_NO_CONTENT || reply->status == HTTP_NOT_MODIFIED ||
                    http_is_exactly(exchange->request.method, "HEAD");
    http1->has_switched = reply->status == HTTP_SWITCHING_PROTOCOLS;
    if (http1->has_switched || is_empty)
        expect_body(&http1->reply, false, 0, http1->has_switched);
    else
        expect_body(&http1->reply, reply->chunked, reply->has_codings ? 0 : reply->content_length,
                    !reply->chunked && (reply->has_codings || !reply->has_length));
    http1->reply.body.padded_sizes = true;
    /* The server may have meant another end than we take, so nothing may follow. */
    http1->is_last |=
        http1->reply.until_close || (reply->has_codings && (reply->has_length || reply->http_1_0));
    exchange_begin_reply(exchange, head, !http1->reply.has_ended);
    if (http1->reply.has_ended) exchange_end_reply(exchange, (struct bytes){0});
}

static const char *read_reply_head(struct session *session, struct http1 *http1, struct buf *head) {
    struct http_reply reply;
    const char *problem = http_take_reply_head(&session->server.input, &http1->reply.searched, head);
    if (problem || !head->length || (problem = http_parse_reply(buf_bytes(head), &reply))) return problem;
    if (reply.status == HTTP_SWITCHING_PROTOCOLS && !http_upgrade_passes(&http1->exchange->request))
        return "it switched protocols unasked";
    if (reply.status >= HTTP_OK || reply.status == HTTP_SWITCHING_PROTOCOLS) {
        begin_reply(http1, &reply, head);
        return NULL;
    }
    exchange_mask_interim(http1->exchange, head);
    return buf_move(&session->client.output, head) && add_text(&session->client.output, "\r\n")
               ? NULL
               : BUFFERS_FULL;
}

/* A reply that is cut short reaches the client as far as it came, and then the connection ends, as it would
 * have directly. */
static bool read_end_of_file(struct session *session, struct http1 *http1) {
    struct exchange *exchange = http1->exchange;
    if (http1->reply.until_close && !session->server.has_failed) {
        http1->reply.has_ended = true;
        exchange_end_reply(exchange, (struct bytes){0});
        return true;
    }
    if (exchange->to_client.is_ready &&
        (exchange->to_client.body.length || exchange->coded.length > exchange->scanned ||
         !http1->reply.head_is_sent))
        return false;
    if (session->server.has_failed && session->client.output.length) return false;
    session->has_failed = session->server.has_failed;
    return session->is_closing = true;
}

static bool read_reply(struct session *session, struct http1 *http1) {
    struct exchange *exchange = http1->exchange;
    struct buf *input = &session->server.input, head = {0};
    size_t before = input->length;
    if (exchange->is_refused || http1->reply.has_ended || !exchange_wants_reply(exchange) ||
        is_backlog(session->client.output.length))
        return false;
    if (!http1->request.head_is_sent && (input->length || session->server.has_ended))
        return session->is_closing = true;
    bool had_head = http1->reply.has_head;
    const char *problem = had_head ? read_body(&http1->reply, input, exchange, exchange_add_reply_body)
                                   : read_reply_head(session, http1, &head);
    buf_clear(&head);
    if (problem) exchange_fail(exchange, problem);
    if (had_head && http1->reply.has_ended) exchange_end_reply(exchange, buf_bytes(&http1->reply.trailers));
    return problem || input->length < before ||
           (session->server.has_ended && read_end_of_file(session, http1));
}

/* The fields to add to the head of a reply. */
static const char *plan_reply_framing(struct http1 *http1) {
    const struct exchange *exchange = http1->exchange;
    bool can_chunk = !exchange->reply.http_1_0 && http_is_exactly(exchange->request.version, "HTTP/1.1"),
         is_unknown = exchange->to_client.length == LENGTH_UNKNOWN;
    if (exchange->to_client.length != LENGTH_AS_RECEIVED) http1->reply.sends_chunks = is_unknown && can_chunk;
    http1->is_last |= (is_unknown && !can_chunk) ||
                      (exchange->is_refused && (http1->request.head_is_sent || !http1->request.has_ended ||
                                                !can_chunk || exchange->request.asks_to_close));
    if (is_unknown && can_chunk)
        return http1->is_last ? "Transfer-Encoding: chunked\r\nConnection: close\r\n"
                              : "Transfer-Encoding: chunked\r\n";
    return http1->is_last && !http1->has_switched ? "Connection: close\r\n" : "";
}

/* Many clients read no reply until they have sent their request, and would report only a broken pipe. */
static bool write_reply(struct session *session, struct http1 *http1) {
    struct exchange *exchange = http1->exchange;
    struct direction *direction = &http1->reply;
    struct buf *out = &session->client.output;
    bool is_sending =
        !http1->request.has_ended && (exchange->waits_for_body || !exchange->request.expects_continue);
    if ((exchange->is_refused && is_sending) || !can_write(direction, &exchange->to_client, out))
        return false;
    if ((!direction->head_is_sent &&
         !write_head(direction, &exchange->to_client, plan_reply_framing(http1), out)) ||
        !write_body(direction, &exchange->to_client, out))
        fail_for_room(session);
    return true;
}

static bool pass_switched(struct session *session) {
    if (!session->client.input.length || is_backlog(session->server.output.length)) return false;
    return buf_move(&session->server.output, &session->client.input) || fail_for_room(session);
}

static void forget_exchange(struct http1 *http1) {
    exchange_free(http1->exchange);
    buf_clear(&http1->request.trailers);
    buf_clear(&http1->reply.trailers);
    *http1 = (struct http1){0};
}

static bool end_exchange(struct session *session, struct http1 *http1) {
    bool request_is_over = http1->request.is_sent || http1->exchange->is_refused || session->server.has_ended;
    if (!http1->reply.is_sent || !request_is_over) return false;
    session->is_closing = http1->is_last || !http1->request.has_ended;
    forget_exchange(http1);
    return true;
}

static bool step(struct session *session) {
    struct http1 *http1 = session->state;
    if (!http1->exchange) return read_request_head(session, http1);
    struct exchange *exchange = http1->exchange;
    if (exchange->owes_continue && !add_text(&session->client.output, "HTTP/1.1 100 Continue\r\n\r\n"))
        return fail_for_room(session);
    exchange->owes_continue = false;
    bool advanced = read_request_body(session, http1);
    advanced |= write_request(session, http1);
    advanced |= read_reply(session, http1);
    advanced |= exchange_advance_reply(exchange);
    if (exchange->has_failed) return session->has_failed = true;
    advanced |= write_reply(session, http1);
    if (http1->has_switched && http1->request.is_sent) advanced |= pass_switched(session);
    if (advanced || end_exchange(session, http1)) return true;
    bool is_stuck = session->client.has_ended && !exchange->to_server.body.length;
    session->client_is_done = is_stuck && (!session->client.input.length || !http1->request.has_ended);
    /* A request that was cut short here would never be answered. */
    return session->is_closing |= is_stuck && !http1->request.has_ended && !http1->request.head_is_sent;
}

static bool begin(struct session *session) { return (session->state = calloc(1, sizeof(struct http1))); }

static void release(struct session *session) {
    if (session->state) forget_exchange(session->state);
    free(session->state);
}

const struct protocol http1_protocol = {begin, step, release};
