#include "netns/proxy/broker/broker.h"

#include "netns/proxy/broker/inject.h"

#include <stdio.h>

bool broker_begin(struct connection *connection) {
    const struct tls_ops *tls_ops = connection->inner.tls_ops = connection->outer.tls_ops =
        connection->proxy->tls_ops;
    const struct bytes hello = {connection->held.data, connection->held.length};
    connection->inner.tls = tls_ops->serve(connection->inner.fd, &connection->to, hello);
    connection->outer.tls = tls_ops->dial(connection->outer.fd, &connection->to);
    connection->back.replies = http_replies_create();
    connection->inspector = (struct inspector){.stage = STAGE_HEAD, .only_http = true};
    buf_clear(&connection->held);
    return connection->inner.tls && connection->outer.tls && connection->back.replies;
}

static enum handshake handshake(const struct connection *connection, const struct side *side) {
    char detail[ENDPOINT_TEXT_SIZE];
    const char *problem = NULL;
    enum handshake result = side->tls_ops->handshake(side->tls, &problem);
    if (result == HANDSHAKE_UNTRUSTED) connection_note(connection, VERDICT_UNTRUSTED, problem);
    if (result != HANDSHAKE_FAILED) return result;
    if (side == &connection->outer)
        snprintf(detail, sizeof detail, "TLS failed: %s", problem);
    else
        snprintf(detail, sizeof detail,
                 "TLS with the client failed: %s; for a brokered host it has to trust $SSL_CERT_FILE, and "
                 "speak HTTP/1.1",
                 problem);
    connection_note(connection, VERDICT_FAILED, detail);
    return result;
}

/* The server's handshake comes first, so that the client's never succeeds for an untrusted host. */
enum handshake broker_handshake(struct connection *connection) {
    enum handshake result = handshake(connection, &connection->outer);
    return result == HANDSHAKE_DONE ? handshake(connection, &connection->inner) : result;
}

/* The reply to the last request decides whether the next bytes are a request or belong to an upgraded
 * protocol, which could echo a secret. So nothing is sent until that reply is complete. */
enum flow_state broker_await_reply(struct connection *connection) {
    struct inspector *inspector = &connection->inspector;
    if (inspector->stage != STAGE_HEAD) return FLOW_SPENT;
    enum reply_state state = http_replies_state(connection->back.replies);
    if (state == REPLY_SWITCHED) inspector->stage = STAGE_OPAQUE;
    connection->awaiting_reply = state == REPLY_DUE && connection->held.length;
    if (state == REPLY_GARBLED && connection->held.length) {
        connection_note(connection, VERDICT_FAILED,
                        "where its reply ends cannot be told, so no request may follow");
        return FLOW_REFUSED;
    }
    return !connection->awaiting_reply       ? FLOW_SPENT
           : flow_is_over(&connection->back) ? FLOW_ENDED
                                             : FLOW_WAITING;
}

static void note_injection(const struct injection *injection, const struct binding *binding) {
    proxy_note(injection->owner, SUBJECT_CREDENTIAL, VERDICT_ALLOWED, injection->to, binding->name);
}

bool broker_forward(struct connection *connection, const struct http_request *request) {
    struct injection injection = {&connection->proxy->network, &connection->to, note_injection,
                                  connection->proxy};
    if (!http_forward_request(request, &connection->to, false, inject_value, &injection,
                              &connection->out.queued))
        return false;
    http_replies_expect(connection->back.replies, request);
    return true;
}

void broker_end(struct connection *connection) {
    const struct tls_ops *tls_ops = connection->inner.tls_ops;
    if (!tls_ops) return;
    tls_ops->release(connection->inner.tls);
    tls_ops->release(connection->outer.tls);
    http_replies_free(connection->back.replies);
}
