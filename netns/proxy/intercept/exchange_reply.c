/* The reply's half of an exchange. That of a bound host is decoded and masked. */
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/broker/login.h"
#include "netns/proxy/intercept/exchange.h"
#include "netns/proxy/intercept/inflate.h"

/* A scanned reply waits until it has the second, so that a short one with a secret can still be decoded and
 * masked. */
enum { STEP_BYTES = 16 << 10, SCANNED_FIRST_BYTES = 256 << 10 };

static bool is_bound(const struct exchange *exchange) {
    return network_is_bound(&exchange->route->proxy->network, exchange->route->to);
}

/* At a host that only a login binds, a session could be another account's. */
static bool may_start_sessions(const struct exchange *exchange) {
    return network_has_key(&exchange->route->proxy->network, exchange->route->to);
}

static struct issuer issuer_of(const struct exchange *exchange) {
    return (struct issuer){exchange->route->to, buf_bytes(&exchange->request_head),
                           buf_bytes(&exchange->sent), exchange->sent_more};
}

static struct bytes content_type_of(const struct exchange *exchange) {
    struct bytes type = {0};
    http_find_field(exchange->reply.fields, "content-type", &type);
    return type;
}

void exchange_mask_interim(const struct exchange *exchange, struct buf *head) {
    if (is_bound(exchange)) mask_in_place(head->data, head->length);
}

/* Whether a field would be untrue of the body that the client gets. */
static bool is_outdated(const struct exchange *exchange, struct bytes name) {
    static const char *const of_bytes[] = {"content-length", "transfer-encoding", "content-encoding",
                                           "content-md5",    "content-digest",    "repr-digest",
                                           "digest",         "accept-ranges"};
    if (http_is(name, "content-length") && exchange->reply.has_codings) return true;
    for (size_t i = 0; i < COUNT(of_bytes) && exchange->to_client.length != LENGTH_AS_RECEIVED; i++)
        if (http_is(name, of_bytes[i])) return true;
    return false;
}

static void release_head(struct exchange *exchange) {
    struct outgoing *reply = &exchange->to_client;
    struct bytes rest = exchange->reply.fields;
    bool written =
        buf_add(&reply->head, exchange->reply.status_line.data, exchange->reply.status_line.length);
    for (struct http_field field; written && rest.length && http_take_field(&rest, &field);)
        written =
            is_outdated(exchange, field.name) || buf_add(&reply->head, field.line.data, field.line.length);
    if (written && reply->length == LENGTH_IN_HEAD)
        written = buf_printf(&reply->head, "Content-Length: %zu\r\n", reply->body.length);
    if (written)
        reply->is_ready = true;
    else
        exchange_fail(exchange, BUFFERS_FULL);
}

enum coding { CODING_NONE, CODING_ZLIB, CODING_OTHER };

static enum coding coding_of(const struct http_reply *reply) {
    enum coding coding = reply->has_other_codings ? CODING_OTHER : CODING_NONE;
    struct bytes rest = reply->fields;
    for (struct http_field field; rest.length && http_take_field(&rest, &field);)
        for (struct bytes name;
             http_is(field.name, "content-encoding") && http_take_element(&field.value, &name);) {
            if (http_is(name, "gzip") || http_is(name, "x-gzip") || http_is(name, "deflate"))
                coding = coding == CODING_NONE ? CODING_ZLIB : CODING_OTHER;
            /* Clients pass over a word that names no coding, as some servers' "UTF-8" or "none". */
            else if (http_is(name, "br") || http_is(name, "zstd") || http_is(name, "compress") ||
                     http_starts_with(name, "dc"))
                coding = CODING_OTHER;
        }
    return coding;
}

static enum message_framing framing_of(const struct exchange *exchange) {
    struct bytes type = content_type_of(exchange), protocol;
    if (exchange->reply.status == HTTP_SWITCHING_PROTOCOLS)
        return http_find_field(exchange->reply.fields, "upgrade", &protocol) && http_is(protocol, "websocket")
                   ? FRAMING_WEBSOCKET
                   : FRAMING_NONE;
    bool has_messages =
        http_starts_with(type, "application/grpc") || http_starts_with(type, "application/connect+");
    return has_messages && !http_starts_with(type, "application/grpc-web-text") ? FRAMING_GRPC : FRAMING_NONE;
}

static const char *plan_masking(struct exchange *exchange) {
    ARENA_SCOPE;
    enum coding coding = coding_of(&exchange->reply);
    const struct bytes type = content_type_of(exchange);
    const struct http_request *request = &exchange->request;
    if (coding == CODING_OTHER)
        return "its reply has a coding that was not asked for, in which a secret could not be masked";
    if (coding == CODING_ZLIB && !(exchange->inflater = inflater_create())) return BUFFERS_FULL;
    bool stays_coded =
        exchange->inflater && !exchange->accepts_codings && !http_starts_with(type, "text/event-stream");
    exchange->handling = exchange->login ? REPLY_HELD : stays_coded ? REPLY_SCANNED : REPLY_MASKED;
    if (exchange->handling == REPLY_MASKED) exchange->masker.framing = framing_of(exchange);
    exchange->masker.data.is_dialogue =
        exchange->reply.status == HTTP_SWITCHING_PROTOCOLS && exchange->masker.framing == FRAMING_NONE;
    if (exchange->handling == REPLY_MASKED &&
        (exchange->inflater || exchange->masker.framing == FRAMING_GRPC))
        exchange->to_client.length = LENGTH_UNKNOWN;
    exchange->may_issue = !exchange->login && may_start_sessions(exchange) &&
                          exchange->reply.status >= HTTP_OK && exchange->reply.status < HTTP_REDIRECTION &&
                          issued_may_be_in_body(request->method, http_path_of(request->path), type);
    return NULL;
}

void exchange_begin_reply(struct exchange *exchange, struct buf *head, bool has_body) {
    ARENA_SCOPE;
    if (exchange->is_refused) return;
    exchange_mask_interim(exchange, head);
    const char *problem = !buf_move(&exchange->reply_head, head)
                              ? BUFFERS_FULL
                              : http_parse_reply(buf_bytes(&exchange->reply_head), &exchange->reply);
    const struct issuer issuer = issuer_of(exchange);
    if (!problem && is_bound(exchange))
        issued_learn_from_fields(&issuer, exchange->reply.fields, may_start_sessions(exchange));
    if (!problem && is_bound(exchange) && has_body) problem = plan_masking(exchange);
    if (!exchange->may_issue) buf_clear(&exchange->sent);
    if (problem)
        exchange_fail(exchange, problem);
    else if (exchange->handling == REPLY_UNCHANGED || exchange->handling == REPLY_MASKED)
        release_head(exchange);
}

static void keep_for_issuing(struct exchange *exchange, struct bytes decoded) {
    if (!exchange->may_issue) return;
    exchange->may_issue = exchange->issuing.length + decoded.length <= MAX_ISSUING_BODY_BYTES &&
                          buf_add(&exchange->issuing, decoded.data, decoded.length);
    if (!exchange->may_issue) buf_clear(&exchange->issuing);
}

static const char *add_decoded(struct exchange *exchange, struct bytes decoded) {
    struct buf dropped = {0}, *body = &exchange->to_client.body;
    keep_for_issuing(exchange, decoded);
    if (exchange->handling == REPLY_HELD && body->length + decoded.length > MAX_LOGIN_BODY_BYTES)
        return "the reply to a request for a login is larger than 256 KiB";
    if (exchange->handling == REPLY_UNCHANGED || exchange->handling == REPLY_HELD)
        return buf_add(body, decoded.data, decoded.length) ? NULL : BUFFERS_FULL;
    const char *problem =
        message_masker_add(&exchange->masker, decoded, exchange->handling == REPLY_SCANNED ? &dropped : body);
    buf_clear(&dropped);
    return problem;
}

void exchange_add_reply_body(struct exchange *exchange, struct bytes more) {
    if (exchange->is_refused || !more.length) return;
    const char *problem = !exchange->inflater                                 ? add_decoded(exchange, more)
                          : buf_add(&exchange->coded, more.data, more.length) ? NULL
                                                                              : BUFFERS_FULL;
    if (problem) exchange_fail(exchange, problem);
}

static const char *start_again_decoded(struct exchange *exchange) {
    inflater_free(exchange->inflater);
    message_masker_release(&exchange->masker);
    buf_clear(&exchange->issuing);
    exchange->masker = (struct message_masker){0};
    exchange->scanned = 0;
    exchange->handling = REPLY_MASKED;
    exchange->to_client.length = LENGTH_UNKNOWN;
    if (!(exchange->inflater = inflater_create())) return BUFFERS_FULL;
    release_head(exchange);
    return NULL;
}

static const char *release_scanned(struct exchange *exchange, size_t length) {
    if (!exchange->to_client.is_ready) release_head(exchange);
    if (exchange->is_refused) return NULL;
    if (!buf_add(&exchange->to_client.body, exchange->coded.data, length)) return BUFFERS_FULL;
    buf_consume(&exchange->coded, length);
    exchange->mark = exchange->scanned -= length;
    exchange->decoded_since_mark = 0;
    return NULL;
}

static const char *after_scanning(struct exchange *exchange) {
    const struct masker *masker = &exchange->masker.data;
    bool is_sent = exchange->to_client.is_ready;
    if (masker->has_masked)
        return is_sent ? "its compressed reply holds a secret, and was cut off; ask for it with "
                         "Accept-Encoding: gzip"
                       : start_again_decoded(exchange);
    if ((!is_sent && exchange->scanned < SCANNED_FIRST_BYTES) ||
        masker->held.length > exchange->decoded_since_mark)
        return NULL;
    /* The bytes that the masker holds were all decoded after the mark. */
    return release_scanned(exchange, masker->held.length ? exchange->mark : exchange->scanned);
}

static void rewrite_for_login(struct exchange *exchange) {
    ARENA_SCOPE;
    struct outgoing *reply = &exchange->to_client;
    const struct decision decision =
        login_rewrite_reply(exchange->login, exchange->reply.status, &reply->body);
    if (decision.verdict != VERDICT_ALLOWED) {
        exchange_refuse(exchange, &decision);
        return;
    }
    mask_in_place(reply->body.data, reply->body.length);
    buf_clear(&reply->trailers);
    reply->length = LENGTH_IN_HEAD;
    release_head(exchange);
}

static const char *finish(struct exchange *exchange) {
    ARENA_SCOPE;
    if (exchange->inflater && !inflater_is_whole(exchange->inflater))
        return "its compressed reply is cut short";
    mask_in_place(exchange->issuing.data, exchange->issuing.length);
    const struct issuer issuer = issuer_of(exchange);
    if (exchange->may_issue)
        issued_learn_from_body(&issuer, content_type_of(exchange), buf_bytes(&exchange->issuing));
    buf_clear(&exchange->issuing);
    exchange->to_client.has_ended = true;
    if (exchange->handling == REPLY_HELD) rewrite_for_login(exchange);
    if (exchange->handling == REPLY_SCANNED) return release_scanned(exchange, exchange->scanned);
    return masker_flush(&exchange->masker.data, &exchange->to_client.body) ? NULL : BUFFERS_FULL;
}

void exchange_end_reply(struct exchange *exchange, struct bytes trailers) {
    struct buf *kept = &exchange->to_client.trailers;
    if (exchange->is_refused) return;
    exchange->reply_has_ended = true;
    if (!buf_add(kept, trailers.data, trailers.length)) exchange_fail(exchange, BUFFERS_FULL);
    exchange_mask_interim(exchange, kept);
    exchange_advance_reply(exchange);
}

static const char *decode_step(struct exchange *exchange, bool *advanced) {
    static char decoded[STEP_BYTES];
    struct buf *coded = &exchange->coded;
    const size_t available = coded->length - exchange->scanned;
    struct bytes input = {available ? coded->data + exchange->scanned : "", available};
    size_t length = sizeof decoded;
    if (!inflater_step(exchange->inflater, &input, decoded, &length))
        return "its compressed reply is damaged";
    *advanced = length || input.length < available;
    if (exchange->handling == REPLY_SCANNED)
        exchange->scanned += available - input.length;
    else
        buf_consume(coded, available - input.length);
    exchange->decoded_since_mark += length;
    const char *problem = add_decoded(exchange, (struct bytes){decoded, length});
    return problem || exchange->handling != REPLY_SCANNED ? problem : after_scanning(exchange);
}

bool exchange_advance_reply(struct exchange *exchange) {
    const struct outgoing *reply = &exchange->to_client;
    bool advanced = false;
    if (exchange->is_refused || reply->has_ended ||
        (exchange->inflater && reply->is_ready && is_backlog(reply->body.length)))
        return false;
    const char *problem = exchange->inflater ? decode_step(exchange, &advanced) : NULL;
    if (!problem && !advanced && exchange->reply_has_ended) problem = finish(exchange);
    if (problem) exchange_fail(exchange, problem);
    return advanced || exchange->reply_has_ended || problem;
}

bool exchange_wants_reply(const struct exchange *exchange) {
    return !is_backlog(exchange->coded.length - exchange->scanned) &&
           (!exchange->to_client.is_ready || !is_backlog(exchange->to_client.body.length));
}
