/* The request's half of an exchange, and the replies that the proxy makes itself. */
#include "netns/proxy/intercept/exchange.h"

#include "netns/proxy/broker/inject.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/broker/login.h"
#include "netns/proxy/git/push.h"
#include "netns/proxy/intercept/inflate.h"

static void clear_outgoing(struct outgoing *outgoing) {
    buf_clear(&outgoing->head);
    buf_clear(&outgoing->body);
    buf_clear(&outgoing->trailers);
}

static bool write_body_for_git(const struct exchange *exchange, const char *reason, struct buf *out) {
    struct push push;
    return !push_parse(buf_bytes(&exchange->to_server.body), &push) && push_write_refusal(&push, reason, out);
}

/* Git prints the body of a refused GET, and of a push only a report. Git LFS prints a message in JSON. */
static bool write_refusal(struct exchange *exchange, const struct decision *decision,
                          const struct egress_event *event) {
    struct outgoing *reply = &exchange->to_client;
    const char *reason = text_format("aasm: %s", egress_event_advice(event)),
               *type = "text/plain; charset=utf-8";
    struct bytes accepted = {0};
    bool written = false;
    if (decision->is_about_refs) {
        type = "application/x-git-receive-pack-result";
        written = write_body_for_git(exchange, reason, &reply->body);
    } else if (http_find_field(exchange->request.fields, "accept", &accepted) &&
               (http_starts_with(accepted, "application/vnd.git-lfs") ||
                http_starts_with(accepted, "application/json"))) {
        type = http_starts_with(accepted, "application/json") ? "application/json"
                                                              : "application/vnd.git-lfs+json";
        reason = text_replace(text_replace(reason, "\\", "\\\\"), "\"", "\\\"");
        written = buf_printf(&reply->body, "{\"message\":\"%s\",\"error\":\"%s\"}\n", reason, reason);
    } else {
        written = buf_printf(&reply->body, "%s\n", reason);
    }
    written = written && buf_printf(&reply->head,
                                    "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                                    "Proxy-Status: aa-proxy; details=\"%s\"\r\n",
                                    decision->is_about_refs ? "200 OK" : proxy_status_line(decision->verdict),
                                    type, reply->body.length, verdict_tokens[decision->verdict]);
    if (http_is_exactly(exchange->request.method, "HEAD")) buf_clear(&reply->body);
    return written;
}

void exchange_refuse(struct exchange *exchange, const struct decision *decision) {
    ARENA_SCOPE;
    if (exchange->is_refused || exchange->has_failed) return;
    const struct egress_event event =
        proxy_note_request(exchange->route->proxy, exchange->route->to, &exchange->request, decision);
    bool is_half_sent =
        exchange->to_client.is_ready || (exchange->to_server.is_ready && !exchange->to_server.has_ended);
    clear_outgoing(&exchange->to_client);
    exchange->has_failed = is_half_sent || !write_refusal(exchange, decision, &event);
    exchange->is_refused = true;
    exchange->waits_for_body = decision->is_about_refs;
    exchange->to_client.is_ready = exchange->to_client.has_ended = !exchange->has_failed;
    exchange->to_client.length = LENGTH_IN_HEAD;
    clear_outgoing(&exchange->to_server);
    buf_clear(&exchange->coded);
}

void exchange_fail(struct exchange *exchange, const char *problem) {
    const struct decision decision = decision_refusing(
        text_equal(problem, BUFFERS_FULL) ? VERDICT_CAPACITY : VERDICT_FAILED, "%s", problem);
    exchange_refuse(exchange, &decision);
}

static void note_injection(const struct injection *injection, const struct binding *binding) {
    proxy_note(injection->owner, SUBJECT_CREDENTIAL, VERDICT_ALLOWED, injection->to, binding->name);
}

/* Only the codings that can be decoded here. A range of a coded body could not be. */
static bool add_accepted_codings(struct exchange *exchange, struct bytes offered, struct buf *out) {
    struct bytes range;
    strings kept = {0};
    for (struct bytes coding; http_take_element(&offered, &coding);)
        if (http_starts_with(coding, "gzip") || http_starts_with(coding, "deflate"))
            PUSH(&kept, text_slice(coding.data, coding.length));
    if (http_find_field(exchange->request.fields, "range", &range)) kept.count = 0;
    exchange->accepts_codings |= kept.count > 0;
    return buf_printf(out, "Accept-Encoding: %s\r\n", kept.count ? strings_join(&kept, ", ") : "identity");
}

/* Any other way of compressing a reply would hide a secret in it. */
static bool write_field_for_bound_host(struct exchange *exchange, const struct http_field *field,
                                       struct buf *out) {
    const struct route *route = exchange->route;
    struct injection injection = {&route->proxy->network, route->to, note_injection, route->proxy};
    if (http_is(field->name, "accept-encoding")) return add_accepted_codings(exchange, field->value, out);
    if (http_is(field->name, "grpc-accept-encoding") || http_is(field->name, "connect-accept-encoding"))
        return buf_printf(out, "%s: identity\r\n", http_lower(field->name));
    if (http_is(field->name, "sec-websocket-extensions") ||
        (http_is(field->name, "te") && !http_is(field->value, "trailers")))
        return true;
    if (!route->has_tls) return buf_add(out, field->line.data, field->line.length);
    return buf_add(out, field->name.data, field->name.length) && buf_add(out, ": ", 2) &&
           inject_value(&injection, field->name, login_inject(route->proxy, route->to, field), out) &&
           buf_add(out, "\r\n", CRLF_BYTES);
}

static bool write_field(void *argument, const struct http_field *field, struct buf *out) {
    struct exchange *exchange = argument;
    bool drops_upgrade = !http_upgrade_passes(&exchange->request), was_held = exchange->to_server.body.length,
         frames = http_is(field->name, "content-length") || http_is(field->name, "transfer-encoding");
    if ((drops_upgrade && (http_is(field->name, "upgrade") || http_is(field->name, "http2-settings"))) ||
        (drops_upgrade && exchange->request.upgrade && http_is(field->name, "connection")) ||
        (was_held && http_is(field->name, "expect")) ||
        (frames && exchange->to_server.length == LENGTH_IN_HEAD))
        return true;
    return network_is_bound(&exchange->route->proxy->network, exchange->route->to)
               ? write_field_for_bound_host(exchange, field, out)
               : buf_add(out, field->line.data, field->line.length);
}

static void release_request(struct exchange *exchange) {
    ARENA_SCOPE;
    struct outgoing *request = &exchange->to_server;
    const struct route *route = exchange->route;
    if (http_forward_head(&exchange->request, route->to, route->to_upstream_proxy, write_field, exchange,
                          &request->head) &&
        (request->length != LENGTH_IN_HEAD ||
         buf_printf(&request->head, "Content-Length: %zu\r\n", request->body.length)))
        request->is_ready = true;
    else
        exchange_fail(exchange, BUFFERS_FULL);
}

static struct decision rewrite_for_login(struct exchange *exchange) {
    ARENA_SCOPE;
    struct outgoing *request = &exchange->to_server;
    if (request->body.length > MAX_LOGIN_BODY_BYTES)
        return decision_refusing(VERDICT_MALFORMED, "a request for a login is larger than 256 KiB");
    if (!request->has_ended) return (struct decision){.needs_body = true};
    request->length = LENGTH_IN_HEAD;
    buf_clear(&request->trailers);
    return login_rewrite_request(exchange->login, &request->body);
}

static void decide(struct exchange *exchange) {
    const struct route *route = exchange->route;
    const struct request_body body = {buf_bytes(&exchange->to_server.body), exchange->to_server.has_ended};
    struct decision decision = {.verdict = VERDICT_ALLOWED};
    exchange->judged = body.start.length;
    if (!exchange->is_allowed) {
        ARENA_SCOPE;
        decision = decide_request(&route->proxy->network, route->to, &exchange->request, &body);
        exchange->is_allowed = decision.verdict == VERDICT_ALLOWED;
        if (exchange->is_allowed && route->has_tls)
            exchange->login = login_begin(route->proxy, route->to, &exchange->request);
    }
    if (exchange->login) decision = rewrite_for_login(exchange);
    if (decision.verdict == VERDICT_ALLOWED)
        release_request(exchange);
    else if (!decision.needs_body)
        exchange_refuse(exchange, &decision);
}

struct exchange *exchange_begin(const struct route *route, struct bytes head, bool has_body) {
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange || !buf_add(&exchange->request_head, head.data, head.length) ||
        http_parse_request(exchange->request_head.data, head.length, &(size_t){0}, &exchange->request)) {
        exchange_free(exchange);
        return NULL;
    }
    exchange->route = route;
    exchange->to_server.has_ended = !has_body;
    decide(exchange);
    exchange->owes_continue =
        exchange->request.expects_continue && !exchange->to_server.is_ready && !exchange->is_refused;
    return exchange;
}

/* Each decision reads the body from its start, so one for each small chunk would take quadratic time. */
static bool has_grown_enough(const struct exchange *exchange) {
    enum { ALWAYS_JUDGED_BYTES = 4 << 10, GROWTH_DIVISOR = 16 };
    size_t length = exchange->to_server.body.length;
    return length <= ALWAYS_JUDGED_BYTES || length - exchange->judged >= length / GROWTH_DIVISOR;
}

static void keep_sent(struct exchange *exchange, struct bytes more) {
    const size_t room = MAX_ASKING_BODY_BYTES - exchange->sent.length;
    if (exchange->sent_more || !network_is_exclusive(&exchange->route->proxy->network, exchange->route->to))
        return;
    exchange->sent_more =
        !buf_add(&exchange->sent, more.data, more.length < room ? more.length : room) || more.length > room;
}

void exchange_add_request_body(struct exchange *exchange, struct bytes more) {
    if (exchange->is_refused || !more.length) return;
    keep_sent(exchange, more);
    if (!buf_add(&exchange->to_server.body, more.data, more.length))
        exchange_fail(exchange, BUFFERS_FULL);
    else if (!exchange->to_server.is_ready && has_grown_enough(exchange))
        decide(exchange);
}

void exchange_end_request(struct exchange *exchange, struct bytes trailers) {
    const struct route *route = exchange->route;
    if (exchange->to_server.has_ended) return;
    if (trailers.length) {
        const struct decision decision = decide_trailers(&route->proxy->network, route->to, trailers);
        if (decision.verdict != VERDICT_ALLOWED) exchange_refuse(exchange, &decision);
        if (!exchange->is_refused && !buf_add(&exchange->to_server.trailers, trailers.data, trailers.length))
            exchange_fail(exchange, BUFFERS_FULL);
    }
    exchange->to_server.has_ended = true;
    if (!exchange->is_refused && !exchange->to_server.is_ready) decide(exchange);
}

void exchange_free(struct exchange *exchange) {
    if (!exchange) return;
    clear_outgoing(&exchange->to_server);
    clear_outgoing(&exchange->to_client);
    buf_clear(&exchange->request_head);
    buf_clear(&exchange->sent);
    buf_clear(&exchange->reply_head);
    buf_clear(&exchange->coded);
    buf_clear(&exchange->issuing);
    inflater_free(exchange->inflater);
    message_masker_release(&exchange->masker);
    login_end(exchange->login);
    free(exchange);
}
