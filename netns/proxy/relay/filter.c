#include "netns/proxy/relay/filter.h"

#include "netns/broker_discovery.h"
#include "netns/proxy/broker/broker.h"
#include "netns/proxy/http/forward.h"
#include "netns/proxy/relay/decide.h"

#include <sys/socket.h>

enum { READS_PER_WAKEUP = 16 };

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

/* Records a refusal. */
static enum verdict check_request(struct connection *connection, const struct http_request *request) {
    bool intercepted = connection->inner.tls;
    const struct decision decision =
        decide_request(&connection->proxy->network, &connection->to, intercepted, request);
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
    bool bound = connection->role != ROLE_PUBLISHED && network_is_bound(network, &connection->to);
    bool any_name_allowed = !bound && (local || (!*connection->to.name && !network->denied.count));
    connection->can_intercept = bound;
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
    connection->can_intercept = false;
    connection->out.credit = length == UNLIMITED ? UNLIMITED : length - here;
    buf_consume(held, here);
    return FLOW_SPENT;
}

static enum flow_state pass_early(struct connection *connection) {
    const struct buf *held = &connection->held;
    size_t early = connection->sent_early;
    connection->sent_early = held->length;
    connection->can_intercept = false;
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

static enum flow_state pass_request(struct connection *connection, const struct http_request *request) {
    bool queued = false;
    connection->switching_host = is_for_next_host(connection, request);
    if (connection->switching_host) return FLOW_ENDED;
    if (check_request(connection, request) != VERDICT_ALLOWED) return FLOW_REFUSED;
    connection->can_intercept = false;
    if (connection->inner.tls)
        queued = broker_forward(connection, request);
    else if (rewrites_heads(connection) && !connection->sent_early)
        queued = http_forward_request(request, &connection->to, connection->to_upstream_proxy, NULL, NULL,
                                      &connection->out.queued);
    else
        return pass(connection, request->length);
    if (!queued) return refuse_buffers_full(connection);
    buf_consume(&connection->held, request->length);
    return FLOW_SPENT;
}

static enum flow_state pass_hello(struct connection *connection, const struct finding *found) {
    if (found->hello.named) {
        const struct decision decision =
            decide_server_name(&connection->proxy->network, &connection->to, &found->hello.name);
        if (decision.verdict != VERDICT_ALLOWED) return refuse(connection, decision.verdict, decision.detail);
    }
    if (!connection->can_intercept) return pass(connection, found->length);
    connection->phase = PHASE_HANDSHAKE;
    return FLOW_WAITING;
}

/* Returns FLOW_SPENT if it made progress, and FLOW_WAITING if it needs more bytes. */
static enum flow_state filter_held(struct connection *connection) {
    struct finding found;
    enum flow_state ready = connection->inner.tls ? broker_await_reply(connection) : FLOW_SPENT;
    if (ready != FLOW_SPENT) return ready;
    inspect(&connection->inspector, connection->held.data, connection->held.length, &found);
    connection->held_incomplete = found.kind == FOUND_TOO_LITTLE && connection->held.length;
    if (!connection->held_incomplete && !connection->broken) event_del(&connection->timer);
    switch (found.kind) {
    case FOUND_TOO_LITTLE: return FLOW_WAITING;
    case FOUND_UNDECIDED: return pass_early(connection);
    case FOUND_OTHER: return pass(connection, found.length);
    case FOUND_REQUEST: return pass_request(connection, &found.request);
    case FOUND_HELLO: return pass_hello(connection, &found);
    case FOUND_MALFORMED: break;
    }
    return refuse(connection, VERDICT_MALFORMED, found.problem);
}

enum flow_state filter_pump(struct connection *connection) {
    struct flow *out = &connection->out;
    for (int reads = 0; reads < READS_PER_WAKEUP;) {
        enum flow_state state = flow_pump(out);
        if (state != FLOW_SPENT) return state;
        if (connection->switching_host) return FLOW_ENDED;
        while (state == FLOW_SPENT && !out->credit) state = filter_held(connection);
        if (state == FLOW_REFUSED || connection->phase == PHASE_HANDSHAKE) return state;
        if (out->queued.length || out->credit || connection->switching_host) continue;
        if (connection->awaiting_reply) return state;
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
