#include "netns/proxy/relay/filter.h"

#include "netns/broker_discovery.h"
#include "netns/proxy/http/forward.h"
#include "netns/proxy/relay/decide.h"

#include <sys/socket.h>

enum { READS_PER_WAKEUP = 16, PEEKED_BYTES = 16 << 10 };

static enum flow_state refuse(struct connection *connection, enum verdict verdict, const char *detail) {
    connection_note(connection, verdict, detail);
    return FLOW_REFUSED;
}

static enum flow_state refuse_buffers_full(struct connection *connection) {
    return refuse(connection, VERDICT_CAPACITY, BUFFERS_FULL);
}

static enum flow_state read_more(struct connection *connection) {
    enum flow_state state = flow_read(&connection->out, &connection->held);
    return state == FLOW_REFUSED ? refuse_buffers_full(connection) : state;
}

static void note_claim(struct connection *connection, const struct endpoint *asked) {
    connection->claimed = *asked;
    connection->claimed.port = connection->to.port;
}

/* A client that dialled an address may ask for any name, until a later denylist covers that. */
static void peek_at_claim(struct connection *connection) {
    static char first[PEEKED_BYTES];
    struct finding found;
    ssize_t got = recv(connection->inner.fd, first, sizeof first, MSG_PEEK);
    if (got <= 0) return;
    connection->peeks = false;
    inspect(&(struct inspector){0}, first, (size_t)got, &found);
    if (found.kind == FOUND_HELLO && found.hello.named) note_claim(connection, &found.hello.name);
    if (found.kind == FOUND_REQUEST && found.request.has_host) note_claim(connection, &found.request.host);
}

/* Records a refusal. */
static enum verdict check_request(struct connection *connection, const struct http_request *request) {
    const struct decision decision =
        decide_request(&connection->proxy->network, &connection->to, request, NULL);
    if (request->has_host) note_claim(connection, &request->host);
    if (decision.verdict != VERDICT_ALLOWED) connection_note(connection, decision.verdict, decision.detail);
    return decision.verdict;
}

static enum flow_state accept_request(struct connection *connection, const struct http_request *request,
                                      enum verdict *refusal) {
    const char *discovery_reply = connection->proxy->discovery_reply;
    if (!request->has_target && discovery_reply && http_is(request->method, "GET") &&
        http_is(request->path, BROKER_DISCOVERY_PATH))
        return send(connection->inner.fd, discovery_reply, strlen(discovery_reply), 0) < 0 ? FLOW_SINK_FAILED
                                                                                           : FLOW_ENDED;
    if (!request->has_target)
        return refuse(connection, *refusal = VERDICT_MALFORMED,
                      "a request to a proxy needs CONNECT, or an absolute URL");
    connection->to = request->target;
    connection->role = request->connect ? ROLE_CONNECT : ROLE_PLAIN_HTTP;
    if (request->connect) {
        buf_consume(&connection->held, request->length);
        return FLOW_SPENT;
    }
    /* If the destination itself is refused, leave that to the caller: it is the better reason to give. The
     * request stays in `held`, and is forwarded like any later one. */
    if (egress_rule_on_destination(&connection->proxy->network, &connection->to) != VERDICT_ALLOWED)
        return FLOW_SPENT;
    *refusal = check_request(connection, request);
    return *refusal == VERDICT_ALLOWED ? FLOW_SPENT : FLOW_REFUSED;
}

enum flow_state filter_first_request(struct connection *connection, enum verdict *refusal) {
    struct buf *held = &connection->held;
    *refusal = VERDICT_CAPACITY;
    for (int reads = 0; reads < READS_PER_WAKEUP; reads++) {
        struct http_request request = {0};
        buf_consume(held, inspect_empty_lines(held->data, held->length));
        const char *problem =
            !held->length ? NULL
            : !http_is_token(*held->data)
                ? "it did not speak HTTP to the proxy"
                : http_parse_request(held->data, held->length, &connection->inspector.searched, &request);
        if (problem) return refuse(connection, *refusal = VERDICT_MALFORMED, problem);
        if (request.length) return accept_request(connection, &request, refusal);
        enum flow_state state = read_more(connection);
        if (state != FLOW_SPENT) return state;
    }
    return FLOW_BUSY;
}

/* Otherwise a head passes byte for byte. */
static bool rewrites_heads(const struct connection *connection) {
    return connection->role == ROLE_PLAIN_HTTP || connection->to_upstream_proxy;
}

void filter_begin(struct connection *connection) {
    const struct network_spec *network = &connection->proxy->network;
    bool local = connection->role == ROLE_PUBLISHED || egress_is_host_port(network, &connection->to);
    connection->intercepts =
        connection->role != ROLE_PUBLISHED && network_intercepts(network, &connection->to);
    bool any_name_allowed =
        !connection->intercepts &&
        (local || (!*connection->to.name && !network->denied.count && !network_intercepts_any(network)));
    connection->peeks = any_name_allowed && !local && !rewrites_heads(connection);
    connection->inspector = (struct inspector){
        .stage = rewrites_heads(connection) ? STAGE_HEAD
                 : any_name_allowed         ? STAGE_OPAQUE
                                            : STAGE_UNKNOWN,
        .only_http = connection->to_upstream_proxy,
    };
}

/* Lets the next `length` bytes through: queues those that are held, and gives credit for the rest. */
static enum flow_state pass(struct connection *connection, uint64_t length) {
    struct buf *held = &connection->held;
    size_t here = length < held->length ? (size_t)length : held->length, early = connection->sent_early;
    if (here > early && !buf_add(&connection->out.queued, held->data + early, here - early))
        return refuse_buffers_full(connection);
    connection->sent_early = early > here ? early - here : 0;
    connection->out.credit = length == UNLIMITED ? UNLIMITED : length - here;
    buf_consume(held, here);
    return FLOW_SPENT;
}

static enum flow_state pass_early(struct connection *connection) {
    const struct buf *held = &connection->held;
    size_t early = connection->sent_early;
    connection->sent_early = held->length;
    return buf_add(&connection->out.queued, held->data + early, held->length - early)
               ? FLOW_WAITING
               : refuse_buffers_full(connection);
}

/* A client of a plain HTTP proxy can send requests for several hosts on one connection. */
static bool is_for_next_host(const struct connection *connection, const struct http_request *request) {
    const struct endpoint *to = &connection->to;
    if (connection->role != ROLE_PLAIN_HTTP || !request->has_target || connection->sent_early) return false;
    return request->connect || request->target.port != to->port || !endpoint_same_host(&request->target, to);
}

static enum flow_state hand_over(struct connection *connection, enum session_start start) {
    connection->start = start;
    connection->phase = PHASE_INTERCEPTED;
    return FLOW_WAITING;
}

static enum flow_state pass_request(struct connection *connection, const struct http_request *request) {
    struct buf *queued = &connection->out.queued;
    connection->switching_host = is_for_next_host(connection, request);
    if (connection->switching_host) return FLOW_ENDED;
    if (connection->intercepts) return hand_over(connection, START_HTTP1);
    if (check_request(connection, request) != VERDICT_ALLOWED) return FLOW_REFUSED;
    if (!rewrites_heads(connection) || connection->sent_early) return pass(connection, request->length);
    if (!http_forward_head(request, &connection->to, connection->to_upstream_proxy, NULL, NULL, queued) ||
        !buf_add(queued, "\r\n", CRLF_BYTES))
        return refuse_buffers_full(connection);
    buf_consume(&connection->held, request->length);
    return FLOW_SPENT;
}

/* Empty lines are dropped, since what follows them could not be intercepted if they were sent. Some servers
 * take SSL 2's ClientHello, whose first bit is set, for TLS. */
static enum flow_state pass_other(struct connection *connection, uint64_t length) {
    struct buf *held = &connection->held;
    if (!connection->intercepts) return pass(connection, length);
    if (length != UNLIMITED) {
        buf_consume(held, (size_t)length);
        return FLOW_SPENT;
    }
    if (inspect_is_http2(held->data, held->length)) return hand_over(connection, START_HTTP2);
    const struct network_spec *network = &connection->proxy->network;
    if (network_must_intercept(network, &connection->to) ||
        (*held->data & 0x80 && network_is_exclusive(network, &connection->to)))
        return refuse(connection, VERDICT_MALFORMED,
                      "that port is bound or has rules, and so takes only HTTP");
    connection->intercepts = false;
    return pass(connection, length);
}

static enum flow_state pass_hello(struct connection *connection, const struct finding *found) {
    if (found->hello.named) {
        const struct decision decision =
            decide_server_name(&connection->proxy->network, &connection->to, &found->hello.name);
        if (decision.verdict != VERDICT_ALLOWED) return refuse(connection, decision.verdict, decision.detail);
        note_claim(connection, &found->hello.name);
    }
    if (!connection->intercepts) return pass(connection, found->length);
    connection->offers_http2 = found->hello.offers_http2;
    connection->offers_http1 = found->hello.offers_http1;
    return hand_over(connection, START_TLS);
}

/* Returns FLOW_SPENT if it made progress, and FLOW_WAITING if it needs more bytes. */
static enum flow_state filter_held(struct connection *connection) {
    struct finding found;
    inspect(&connection->inspector, connection->held.data, connection->held.length, &found);
    if (found.kind == FOUND_UNDECIDED && connection->intercepts) found.kind = FOUND_TOO_LITTLE;
    connection->held_incomplete = found.kind == FOUND_TOO_LITTLE && connection->held.length;
    if (!connection->held_incomplete && !connection->broken) event_del(&connection->timer);
    switch (found.kind) {
    case FOUND_TOO_LITTLE: return FLOW_WAITING;
    case FOUND_UNDECIDED: return pass_early(connection);
    case FOUND_OTHER: return pass_other(connection, found.length);
    case FOUND_REQUEST: return pass_request(connection, &found.request);
    case FOUND_HELLO: return pass_hello(connection, &found);
    case FOUND_MALFORMED: break;
    }
    return refuse(connection, VERDICT_MALFORMED, found.problem);
}

/* A server of plain HTTP/2 need not wait for the client's preface. */
bool filter_holds_reply(const struct connection *connection) {
    char head[HTTP2_FRAME_HEAD_BYTES];
    return connection->intercepts && connection->outer.readable && !flow_is_over(&connection->out) &&
           recv(connection->outer.fd, head, sizeof head, MSG_PEEK) == sizeof head &&
           inspect_is_http2_server(head);
}

enum flow_state filter_pump(struct connection *connection) {
    struct flow *out = &connection->out;
    if (connection->peeks && connection->inner.readable) peek_at_claim(connection);
    for (int reads = 0; reads < READS_PER_WAKEUP;) {
        enum flow_state state = flow_pump(out);
        if (state != FLOW_SPENT) return state;
        if (connection->switching_host) return FLOW_ENDED;
        while (state == FLOW_SPENT && !out->credit) state = filter_held(connection);
        if (state == FLOW_REFUSED || connection->phase == PHASE_INTERCEPTED) return state;
        if (out->queued.length || out->credit || connection->switching_host) continue;
        state = read_more(connection);
        /* An incomplete head has a deadline, which more bytes do not extend. It runs only while the proxy is
         * waiting for the client. */
        if (state == FLOW_WAITING && connection->held_incomplete &&
            !event_pending(&connection->timer, EV_TIMEOUT, NULL))
            timer_start(&connection->timer, INPUT_MILLISECONDS);
        if (state != FLOW_SPENT) return state;
        reads++;
    }
    return FLOW_BUSY;
}
