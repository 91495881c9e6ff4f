#include "netns/proxy/intercept/session.h"

#include "netns/proxy/tls/authority.h"
#include "netns/proxy/tls/openssl.h"

#include <errno.h>
#include <sys/socket.h>

enum { HANDSHAKE_MILLISECONDS = 30000, ROUNDS_PER_WAKEUP = 16, READ_BYTES = 64 << 10 };

bool session_fail(struct session *session, enum verdict verdict, const char *problem) {
    if (!session->has_failed) connection_note(session->connection, verdict, problem);
    return session->has_failed = true;
}

static bool begin_protocol(struct session *session, bool is_http2) {
    session->protocol = is_http2 ? &http2_protocol : &http1_protocol;
    session->client.side->readable = session->server.side->readable = true;
    return session->protocol->begin(session);
}

static bool begin(struct connection *connection, enum session_start start) {
    struct session *session = connection->session = malloc(sizeof *session);
    if (!session) return false;
    *session = (struct session){
        connection,
        {connection->proxy, &connection->to, start == START_TLS, connection->to_upstream_proxy},
        {.side = &connection->inner},
        .server = {.side = &connection->outer}};
    if (start != START_TLS)
        return buf_move(&session->client.input, &connection->held) &&
               begin_protocol(session, start == START_HTTP2);
    session->client.tls = tls_serve(connection->inner.fd, &connection->to, buf_bytes(&connection->held));
    session->server.tls =
        tls_dial(connection->outer.fd, &connection->to, connection->offers_http2, connection->offers_http1);
    buf_clear(&connection->held);
    timer_start(&connection->timer, HANDSHAKE_MILLISECONDS);
    return session->client.tls && session->server.tls;
}

static bool handshake(struct session *session, const struct peer *peer) {
    ARENA_SCOPE;
    const char *problem = NULL;
    enum handshake result = tls_handshake(peer->tls, &problem);
    if (result == HANDSHAKE_UNTRUSTED) session_fail(session, VERDICT_UNTRUSTED, problem);
    if (result == HANDSHAKE_FAILED)
        session_fail(
            session, VERDICT_FAILED,
            peer == &session->server
                ? text_format("TLS failed: %s", problem)
                : text_format(
                      "TLS with the client failed: %s; for a host that is bound or has rules it has to "
                      "trust $SSL_CERT_FILE, and speak HTTP",
                      problem));
    return result == HANDSHAKE_DONE;
}

/* The server's comes first, so that the client's never succeeds for an untrusted host, and gets the same
 * protocol. */
static void continue_handshakes(struct session *session) {
    if (!handshake(session, &session->server)) return;
    bool is_http2 = tls_speaks_http2(session->server.tls);
    tls_choose_protocol(session->client.tls, is_http2);
    if (!handshake(session, &session->client)) return;
    event_del(&session->connection->timer);
    if (!begin_protocol(session, is_http2)) session_fail(session, VERDICT_CAPACITY, BUFFERS_FULL);
}

/* There is always room for a whole head. While buffers are scarce, the rest waits in the sockets. */
static bool receive(struct session *session, struct peer *peer) {
    static char scratch[READ_BYTES];
    const struct peer *other = peer == &session->client ? &session->server : &session->client;
    size_t before = peer->input.length;
    while (!peer->has_ended && peer->side->readable && peer->input.length < MAX_REPLY_HEAD_BYTES) {
        if (buf_is_scarce() && (other->output.length || peer->input.length > before)) break;
        ssize_t got = peer->tls ? tls_receive(peer->tls, scratch, sizeof scratch)
                                : recv(peer->side->fd, scratch, sizeof scratch, 0);
        if (got < 0 && errno == EAGAIN) {
            peer->side->readable = false;
        } else if (got <= 0) {
            peer->has_failed = got < 0;
            return peer->has_ended = true;
        } else if (!buf_add(&peer->input, scratch, (size_t)got)) {
            return session_fail(session, VERDICT_CAPACITY, BUFFERS_FULL);
        }
    }
    return peer->input.length > before;
}

static bool transmit(struct session *session, struct peer *peer, const struct meter *meter) {
    size_t before = peer->output.length;
    while (peer->output.length && peer->side->writable && !peer->is_unwritable) {
        uint64_t room = meter->limit - *meter->sent;
        size_t length = peer->output.length < room ? peer->output.length : (size_t)room;
        if (!length) return session_fail(session, VERDICT_BYTES, NULL);
        ssize_t sent = peer->tls ? tls_send(peer->tls, peer->output.data, length)
                                 : send(peer->side->fd, peer->output.data, length, 0);
        peer->side->writable = sent > 0;
        peer->is_unwritable = sent <= 0 && errno != EAGAIN;
        if (sent <= 0) break;
        *meter->sent += (size_t)sent;
        buf_consume(&peer->output, (size_t)sent);
    }
    if (peer->is_unwritable) buf_clear(&peer->output);
    return peer->output.length < before;
}

/* An end of file without close_notify is forwarded without one, so that the receiver can detect truncation.
 */
static void shut_down(struct peer *peer, const struct peer *source) {
    if (peer->is_shut_down || peer->output.length) return;
    if (peer->tls && !peer->is_unwritable && !(source->has_ended && tls_was_cut(source->tls)) &&
        !tls_close_notify(peer->tls))
        return;
    shutdown(peer->side->fd, SHUT_WR);
    peer->is_shut_down = true;
}

/* A socket that is closed with unread bytes is reset, which could cost the client its reply. So they are
 * read. */
static enum session_state close_when_done(struct session *session) {
    struct connection *connection = session->connection;
    struct peer *client = &session->client, *server = &session->server;
    if (session->client_is_done || session->is_closing) shut_down(server, client);
    if (session->is_closing && !client->is_shut_down) {
        shut_down(client, server);
        if (client->is_shut_down) timer_start(&connection->timer, INPUT_MILLISECONDS);
    }
    if (client->has_failed || client->is_unwritable)
        return server->output.length && client->has_ended ? SESSION_WAITING : SESSION_FAILED;
    bool is_over =
        client->has_ended && (client->is_shut_down || (connection->proxy->draining && server->is_shut_down));
    return is_over ? SESSION_ENDED : SESSION_WAITING;
}

static enum session_state advance(struct connection *connection) {
    struct session *session = connection->session;
    if (!session->protocol) continue_handshakes(session);
    if (!session->protocol) return session->has_failed ? SESSION_FAILED : SESSION_WAITING;
    for (int round = 0; round < ROUNDS_PER_WAKEUP && !session->has_failed; round++) {
        if (session->is_closing) buf_clear(&session->client.input);
        bool advanced = receive(session, &session->client);
        advanced |= receive(session, &session->server);
        if (!session->is_closing && !session->has_failed) advanced |= session->protocol->step(session);
        advanced |= transmit(session, &session->server, &connection->out.meter);
        advanced |= transmit(session, &session->client, &connection->back.meter);
        if (!advanced) return close_when_done(session);
    }
    return session->has_failed ? SESSION_FAILED : SESSION_BUSY;
}

static void expire(struct connection *connection) {
    const struct session *session = connection->session;
    if (!session->protocol)
        connection_note(connection, VERDICT_FAILED, "its TLS handshakes were not complete after 30 s");
    else if (!session->is_closing)
        connection_note(connection, VERDICT_MALFORMED, SLOW_INPUT);
}

static bool has_undelivered(const struct connection *connection) {
    const struct session *session = connection->session;
    return session->protocol && !session->server.is_shut_down;
}

static void release(struct connection *connection) {
    struct session *session = connection->session;
    if (session->protocol) session->protocol->release(session);
    struct peer *const peers[] = {&session->client, &session->server};
    for (size_t i = 0; i < COUNT(peers); i++) {
        tls_release(peers[i]->tls);
        buf_clear(&peers[i]->input);
        buf_clear(&peers[i]->output);
    }
    free(session);
}

static bool prepare(const struct network_spec *network, const char **certificate, struct error *err) {
    EACH (binding, &network->bindings) mask_add_secret(binding->secret);
    return tls_prepare(network, certificate, err);
}

const struct intercept_ops session_ops = {prepare,         begin,   advance,       expire,
                                          has_undelivered, release, authority_keep};
