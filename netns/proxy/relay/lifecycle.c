#include "netns/proxy/relay/lifecycle.h"

#include "base/fd.h"
#include "base/os/clock.h"
#include "netns/proxy/relay/filter.h"
#include "netns/proxy/relay/questions.h"
#include "netns/proxy/relay/review.h"
#include "netns/sockets.h"

#include <stdio.h>
#include <time.h>

/* A client's next connection can arrive before the proxy has seen its last one close. */
enum { QUEUE_MILLISECONDS = 100 };
enum { FLUSH_MILLISECONDS = 5000, FLUSH_STEP_MILLISECONDS = 10 };

static const char no_memory[] = "the proxy is out of memory";

static void advance(struct connection *connection);

static void on_edge(evutil_socket_t fd, short what, void *argument) {
    struct connection *connection = argument;
    bool inner = fd == connection->inner.fd;
    struct side *side = inner ? &connection->inner : &connection->outer;
    struct flow *from = inner ? &connection->out : &connection->back,
                *to = inner ? &connection->back : &connection->out;
    int failure = 0;
    /* TLS may have to write in order to read, or the other way round. */
    side->readable |= (what & EV_READ) || connection->session;
    side->writable |= (what & EV_WRITE) || connection->session;
    /* A socket is not read after its end of file, or while the other side cannot be written. In those states
     * only SO_ERROR shows that its peer is gone. */
    bool unread = connection->phase == PHASE_RELAYING && (from->state == FLOW_ENDED || !from->to->writable);
    if (unread && !flow_has_failed(to) &&
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) == 0 && failure) {
        side->reset |= failure != EPIPE;
        to->state = FLOW_SINK_FAILED;
    }
    advance(connection);
}

static bool open_side(struct connection *connection, struct side *side, int fd) {
    *side = (struct side){.fd = fd, .writable = true};
    event_assign(&side->event, connection->proxy->loop, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_edge,
                 connection);
    return event_add(&side->event, NULL) == 0;
}

static void close_side(struct side *side, bool broken) {
    if (side->fd < 0) return;
    event_del(&side->event);
    if (broken) socket_reset(fd_take(&side->fd));
    fd_drop(&side->fd);
}

static void release_from_ceiling(struct connection *connection) {
    connection->proxy->usage.open -= connection->counted;
    connection->counted = false;
}

static void fail_handshake(struct connection *connection, int errnum) {
    struct client_connect *handshake = connection->handshake;
    if (!handshake) return;
    connection->handshake = NULL;
    handshake->connection = NULL;
    handshake->on_outcome(handshake, errnum);
}

static void close_connection(struct connection *connection, bool broken) {
    struct proxy *proxy = connection->proxy;
    fail_handshake(connection, ECONNREFUSED);
    if (connection->phase == PHASE_ASKING) questions_remove(connection);
    if (connection->dial) dial_cancel(connection->dial);
    if (connection->session) proxy->intercept->release(connection);
    close_side(&connection->inner, broken);
    close_side(&connection->outer, broken);
    flow_release(&connection->out);
    flow_release(&connection->back);
    buf_clear(&connection->held);
    event_del(&connection->timer);
    release_from_ceiling(connection);
    LIST_REMOVE(connection, link);
    free(connection);
    if (!--proxy->connection_count && proxy->draining) event_base_loopbreak(proxy->loop);
}

/* Adding an edge-triggered event again makes epoll report it again, after other connections have run. */
static void yield(struct connection *connection) {
    struct side *const sides[] = {&connection->inner, &connection->outer};
    for (size_t i = 0; i < COUNT(sides); i++)
        if (sides[i]->fd >= 0 && event_del(&sides[i]->event) == 0) event_add(&sides[i]->event, NULL);
}

/* For a connection that has relayed nothing. Only a client that knows of the proxy can be told why. */
static void close_refused(struct connection *connection, enum verdict verdict) {
    char reply[256];
    int length = snprintf(reply, sizeof reply,
                          "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n"
                          "Proxy-Status: aa-proxy; details=\"%s\"\r\n\r\n",
                          proxy_status_line(verdict), verdict_tokens[verdict]);
    bool answered =
        role_is_explicit(connection->role) && send(connection->inner.fd, reply, (size_t)length, 0) == length;
    close_connection(connection, !answered);
}

static void refuse(struct connection *connection, enum verdict verdict, const char *detail) {
    connection_note(connection, verdict, detail);
    close_refused(connection, verdict);
}

static void reset_flows(struct connection *connection) {
    struct proxy *proxy = connection->proxy;
    struct egress_totals *totals = &proxy->usage.totals;
    uint64_t ceiling = proxy->network.ceilings[CEILING_BYTES];
    connection->out = (struct flow){&connection->inner, &connection->outer,
                                    .meter = {&totals->bytes_sent, ceiling ? ceiling : UNLIMITED}};
    connection->back = (struct flow){
        &connection->outer, &connection->inner, {&totals->bytes_received, UNLIMITED}, .credit = UNLIMITED};
}

static void begin_relay(struct connection *connection) {
    connection->phase = PHASE_RELAYING;
    filter_begin(connection);
    advance(connection);
}

static void on_dialled(void *owner, const struct dialled *result) {
    static const char established[] = "HTTP/1.1 200 Connection Established\r\n\r\n";
    struct connection *connection = owner;
    connection->dial = NULL;
    if (result->verdict != VERDICT_ALLOWED) {
        connection_note(connection, result->verdict, result->detail);
        if (result->errnum) fail_handshake(connection, result->errnum);
        close_refused(connection, result->verdict);
        return;
    }
    struct side *side = connection->role == ROLE_PUBLISHED ? &connection->inner : &connection->outer;
    bool ready = open_side(connection, side, result->fd);
    if (ready && connection->role == ROLE_CONNECT)
        ready = buf_add(&connection->back.queued, established, strlen(established));
    if (!ready) {
        refuse(connection, VERDICT_CAPACITY, no_memory);
        return;
    }
    connection_note(connection, VERDICT_ALLOWED, NULL);
    connection->resolved = result->resolved;
    connection->to_upstream_proxy = result->is_proxy;
    if (!connection->handshake) {
        begin_relay(connection);
        return;
    }
    connection->phase = PHASE_HANDSHAKE;
    timer_start(&connection->timer, INPUT_MILLISECONDS);
    connection->handshake->on_outcome(connection->handshake, 0);
}

static enum verdict admit(struct connection *connection) {
    struct proxy *proxy = connection->proxy;
    if (connection->role == ROLE_PUBLISHED) return proxy->has_expired ? VERDICT_EXPIRED : VERDICT_ALLOWED;
    enum verdict verdict = access_to_destination(proxy, &connection->to, connection->once);
    if (verdict != VERDICT_ALLOWED) return verdict;
    verdict = ceilings_admit(&proxy->usage, proxy->network.ceilings, (uint64_t)clock_milliseconds());
    connection->counted = verdict == VERDICT_ALLOWED;
    return verdict;
}

static void dial(struct connection *connection) {
    enum role role = connection->role;
    bool plain = role == ROLE_PLAIN_HTTP || (role == ROLE_TRANSPARENT && connection->to.port == HTTP_PORT);
    enum dial_mode mode = role == ROLE_PUBLISHED ? DIAL_INWARD : plain ? DIAL_PLAIN_HTTP : DIAL_TUNNEL;
    if (connection->dial) dial_cancel(connection->dial);
    connection->phase = PHASE_DIALLING;
    connection->dial =
        dial_start(connection->proxy, &connection->to, connection->once, mode, on_dialled, connection);
    if (!connection->dial) refuse(connection, VERDICT_CAPACITY, no_memory);
}

static bool needs_answer(const struct connection *connection) {
    return connection->role != ROLE_PUBLISHED && connection->role != ROLE_HOST_PORT &&
           access_asks_about(connection->proxy, &connection->to) &&
           access_to_destination(connection->proxy, &connection->to, connection->once) == VERDICT_UNLISTED;
}

static void ask(struct connection *connection) {
    connection->phase = PHASE_ASKING;
    timer_start(&connection->timer, QUESTION_MILLISECONDS);
    if (!questions_add(connection)) refuse(connection, VERDICT_CAPACITY, TOO_MANY_QUESTIONS);
}

static void admit_and_dial(struct connection *connection) {
    if (connection->phase == PHASE_ASKING) {
        questions_remove(connection);
    } else if (needs_answer(connection)) {
        ask(connection);
        return;
    }
    enum verdict verdict = admit(connection);
    event_del(&connection->timer);
    if (verdict == VERDICT_CONCURRENT && connection->phase != PHASE_QUEUED) {
        connection->phase = PHASE_QUEUED;
        timer_start(&connection->timer, QUEUE_MILLISECONDS);
    } else if (verdict != VERDICT_ALLOWED) {
        refuse(connection, verdict, NULL);
    } else {
        dial(connection);
    }
}

static void read_request(struct connection *connection) {
    enum verdict refusal = VERDICT_MALFORMED;
    enum flow_state state = filter_first_request(connection, &refusal);
    if (state == FLOW_SPENT)
        admit_and_dial(connection);
    else if (state == FLOW_BUSY)
        yield(connection);
    else if (state == FLOW_REFUSED)
        close_refused(connection, refusal);
    else if (state != FLOW_WAITING)
        close_connection(connection, false);
}

/* A reset discards what the kernel has yet to send, so wait a little for that to go out. */
static void flush(struct connection *connection) {
    bool unsent = side_has_unsent(&connection->outer) || side_has_unsent(&connection->inner);
    connection->phase = PHASE_FLUSHING;
    release_from_ceiling(connection);
    if (unsent && connection->flush_tries++ < FLUSH_MILLISECONDS / FLUSH_STEP_MILLISECONDS)
        timer_start(&connection->timer, FLUSH_STEP_MILLISECONDS);
    else
        close_connection(connection, connection->broken);
}

/* The previous server has answered every request, so the held request starts a new dial. */
static void switch_host(struct connection *connection) {
    close_side(&connection->outer, false);
    release_from_ceiling(connection);
    reset_flows(connection);
    connection->switching_host = false;
    connection->once = (struct once){0};
    connection->resolved = (struct resolved){0};
    connection->claimed = (struct endpoint){0};
    connection->phase = PHASE_REQUEST;
    connection->inspector = (struct inspector){0};
    read_request(connection);
}

static void after_relay(struct connection *connection) {
    const struct flow *out = &connection->out, *back = &connection->back;
    bool failed = flow_has_failed(out) || flow_has_failed(back);
    /* What a side sent before it failed is still delivered, for a while. */
    bool delivering = (out->state == FLOW_SINK_FAILED && !flow_is_over(back)) ||
                      (back->state == FLOW_SINK_FAILED && !flow_is_over(out));
    if (out->state == FLOW_OVER_LIMIT) connection_note(connection, VERDICT_BYTES, NULL);
    if (failed && !connection->broken) timer_start(&connection->timer, FLUSH_MILLISECONDS);
    if (!failed && connection->switching_host) timer_start(&connection->timer, INPUT_MILLISECONDS);
    connection->broken = failed;
    if ((failed && !delivering) ||
        (connection->proxy->draining && flow_is_over(out) && !connection->switching_host))
        flush(connection);
    else if (flow_is_over(out) && flow_is_over(back) && connection->switching_host)
        switch_host(connection);
    else if (flow_is_over(out) && flow_is_over(back))
        close_connection(connection, false);
    else if (out->state == FLOW_BUSY || back->state == FLOW_BUSY)
        yield(connection);
}

static void continue_session(struct connection *connection) {
    enum session_state state = connection->proxy->intercept->advance(connection);
    connection->broken = state == SESSION_FAILED;
    if (state == SESSION_BUSY)
        yield(connection);
    else if (state != SESSION_WAITING)
        flush(connection);
}

static void intercept(struct connection *connection) {
    if (connection->proxy->intercept->begin(connection, connection->start)) {
        continue_session(connection);
        return;
    }
    connection_note(connection, VERDICT_CAPACITY, no_memory);
    close_connection(connection, true);
}

static void relay_out(struct connection *connection) {
    connection->out.state = filter_pump(connection);
    if (connection->out.state != FLOW_ENDED) return;
    shutdown(connection->outer.fd, SHUT_WR);
    if (!connection->broken) event_del(&connection->timer);
    /* The client has already been sent end of file, so it cannot be served by another host. */
    if (flow_is_over(&connection->back)) connection->switching_host = false;
}

static void relay_back(struct connection *connection) {
    bool next_host_follows = connection->switching_host && flow_is_over(&connection->out);
    if (filter_holds_reply(connection)) return;
    connection->back.state = flow_pump(&connection->back);
    if (connection->back.state == FLOW_ENDED && !next_host_follows) shutdown(connection->inner.fd, SHUT_WR);
}

/* A session can take over a flow only if it is open, and has nothing queued or on the splice path. */
static bool is_idle(const struct flow *flow) {
    return !flow_is_over(flow) && !flow->queued.length && !flow->bulk && !flow->piped;
}

static void relay(struct connection *connection) {
    if (!flow_is_over(&connection->out)) relay_out(connection);
    if (!flow_is_over(&connection->back)) relay_back(connection);
    if (connection->phase != PHASE_INTERCEPTED)
        after_relay(connection);
    else if (is_idle(&connection->back))
        intercept(connection);
    else
        close_connection(connection, true);
}

static void advance(struct connection *connection) {
    if (connection->phase == PHASE_REQUEST)
        read_request(connection);
    else if (connection->phase == PHASE_INTERCEPTED)
        continue_session(connection);
    else if (connection->phase == PHASE_RELAYING)
        relay(connection);
}

static void on_timer(evutil_socket_t none, short what, void *argument) {
    struct connection *connection = argument;
    (void)none, (void)what;
    if (connection->phase == PHASE_QUEUED || connection->phase == PHASE_ASKING) {
        admit_and_dial(connection);
    } else if (connection->phase == PHASE_FLUSHING) {
        flush(connection);
    } else if (connection->phase == PHASE_INTERCEPTED) {
        connection->proxy->intercept->expire(connection);
        close_connection(connection, true);
    } else {
        /* A connection that is switching hosts waits for the previous server, so the client is not at fault.
         * It can retry. */
        if (connection->held.length && !connection->broken && !connection->switching_host)
            connection_note(connection, VERDICT_MALFORMED, SLOW_INPUT);
        close_connection(connection, connection->phase == PHASE_RELAYING);
    }
}

/* Records a failure. */
static struct connection *create(struct proxy *proxy, enum role role, const struct endpoint *to) {
    struct connection *connection =
        proxy->connection_count - questions_count() < MAX_CONNECTIONS ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_CAPACITY, to, TOO_MANY_CONNECTIONS);
        return NULL;
    }
    *connection = (struct connection){.proxy = proxy, .role = role, .inner.fd = -1, .outer.fd = -1};
    if (to) connection->to = *to;
    LIST_INSERT_HEAD(&proxy->connections, connection, link);
    proxy->connection_count++;
    reset_flows(connection);
    event_assign(&connection->timer, proxy->loop, -1, 0, on_timer, connection);
    return connection;
}

void connection_open(struct proxy *proxy, int fd, enum role role, const struct endpoint *to) {
    struct connection *connection = create(proxy, role, to);
    if (!connection)
        socket_reset(fd);
    else if (!open_side(connection, role == ROLE_PUBLISHED ? &connection->outer : &connection->inner, fd))
        refuse(connection, VERDICT_CAPACITY, no_memory);
    else if (to)
        admit_and_dial(connection);
    else
        timer_start(&connection->timer, INPUT_MILLISECONDS);
}

void connection_prepare(struct proxy *proxy, struct client_connect *handshake, enum role role,
                        const struct endpoint *to) {
    struct connection *connection = handshake->connection = create(proxy, role, to);
    if (!connection) {
        handshake->on_outcome(handshake, ECONNREFUSED);
        return;
    }
    connection->handshake = handshake;
    admit_and_dial(connection);
}

void connection_attach(struct connection *connection, int fd) {
    connection->handshake = NULL;
    event_del(&connection->timer);
    if (open_side(connection, &connection->inner, fd))
        begin_relay(connection);
    else
        refuse(connection, VERDICT_CAPACITY, no_memory);
}

void connection_cancel(struct connection *connection) {
    connection->handshake = NULL;
    if (connection->phase == PHASE_ASKING)
        connection_note(connection, VERDICT_UNLISTED, NULL);
    else if (connection->phase != PHASE_HANDSHAKE)
        connection_note(connection, VERDICT_FAILED, "the client gave up before it answered");
    close_connection(connection, false);
}

void connection_answer(struct connection *connection, const struct host_pattern *allowed) {
    const struct host_pattern wanted = endpoint_pattern(&connection->to);
    if (allowed && host_pattern_covers(allowed, &wanted))
        connection->once = (struct once){true, allowed->reach};
    admit_and_dial(connection);
}

/* One that is still to be admitted is judged then. */
static void review(struct connection *connection, const struct network_spec *before) {
    if (connection->phase == PHASE_ASKING) {
        if (!needs_answer(connection)) admit_and_dial(connection);
        return;
    }
    if (connection->phase == PHASE_REQUEST || connection->phase == PHASE_QUEUED) return;
    const char *cause = review_connection(connection, before);
    if (cause) {
        connection_note(connection, VERDICT_REVOKED, cause);
        close_connection(connection, true);
    } else if (connection->dial && !dial_is_allowed(connection->dial)) {
        dial(connection);
    }
}

void connections_review(struct proxy *proxy, const struct network_spec *before) {
    for (struct connection *next = LIST_FIRST(&proxy->connections); next;) {
        struct connection *connection = next;
        next = LIST_NEXT(connection, link);
        review(connection, before);
    }
}

/* Whether the sandbox has sent bytes on a connection that is still being dialled. */
static bool has_client_data(const struct connection *connection) {
    char byte = 0;
    return connection->held.length || recv(connection->inner.fd, &byte, 1, MSG_PEEK) == 1;
}

void connections_drain(struct proxy *proxy) {
    proxy->draining = true;
    for (struct connection *next = LIST_FIRST(&proxy->connections); next;) {
        struct connection *connection = next;
        next = LIST_NEXT(connection, link);
        if (connection->phase == PHASE_ASKING)
            admit_and_dial(connection);
        else
            advance(connection);
    }
}

void connections_abandon(struct proxy *proxy, bool all) {
    for (struct connection *next = LIST_FIRST(&proxy->connections); next;) {
        struct connection *connection = next;
        next = LIST_NEXT(connection, link);
        if (connection->phase == PHASE_DIALLING) {
            connection_note(connection, has_client_data(connection) ? VERDICT_CUT_OFF : VERDICT_FAILED,
                            "the run ended before it answered");
            close_connection(connection, true);
        } else if (connection->phase == PHASE_HANDSHAKE) {
            close_connection(connection, false);
        } else if (connection->phase == PHASE_INTERCEPTED && !proxy->intercept->has_undelivered(connection)) {
            close_connection(connection, true);
        } else if (all && (connection->phase == PHASE_RELAYING || connection->phase == PHASE_INTERCEPTED)) {
            connection_note(connection, VERDICT_CUT_OFF,
                            "the run ended before it had taken all that was sent");
            close_connection(connection, true);
        }
    }
}
