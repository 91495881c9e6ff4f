#include "netns/proxy/relay/decide.h"

#include "netns/proxy/broker/exclusive.h"
#include "netns/proxy/broker/login.h"
#include "netns/proxy/relay/decide_by_rules.h"

#include <stdio.h>

static const struct decision allowed = {.verdict = VERDICT_ALLOWED};

struct decision decision_refusing(enum verdict verdict, const char *format, ...) {
    struct decision decision = {.verdict = verdict};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(decision.detail, sizeof decision.detail, format, arguments);
    va_end(arguments);
    return decision;
}

static struct decision naming(enum verdict verdict, const struct endpoint *asked) {
    struct decision decision = {.verdict = verdict};
    endpoint_text(asked, decision.detail);
    return decision;
}

/* The port that the client asks for is ignored. */
static struct decision decide_host(const struct network_spec *network, const struct endpoint *to,
                                   const struct endpoint *asked, enum verdict mismatch) {
    enum verdict verdict = egress_rule_on_claim(network, to, asked, mismatch);
    if (verdict == VERDICT_ALLOWED) return allowed;
    struct endpoint host = *asked;
    host.port = 0;
    return naming(verdict, &host);
}

/* Secrets and rules are bound to one host and port, so an intercepted request can name no other. */
static struct decision decide_authority(const struct network_spec *network, const struct endpoint *to,
                                        bool intercepted, const struct endpoint *asked) {
    if (!intercepted) return decide_host(network, to, asked, VERDICT_HTTP_HOST);
    bool same = endpoint_same_host(asked, to) && (!asked->port || asked->port == to->port);
    return same ? allowed : naming(VERDICT_HTTP_HOST, asked);
}

static struct decision refusing_credential(const struct network_spec *network, const struct endpoint *to,
                                           const char *where) {
    if (where && network_has_login(network, to) && !network_has_key(network, to))
        return login_refusing(&network->login,
                              text_format("%s holds a credential that is not the brokered login", where));
    return where ? decision_refusing(VERDICT_FOREIGN, "%s", where) : allowed;
}

struct decision decide_request(const struct network_spec *network, const struct endpoint *to,
                               const struct http_request *request, const struct request_body *body) {
    const struct endpoint *const authorities[] = {request->has_target ? &request->target : NULL,
                                                  request->has_host ? &request->host : NULL};
    for (size_t i = 0; i < COUNT(authorities); i++) {
        if (!authorities[i]) continue;
        struct decision decision = decide_authority(network, to, body, authorities[i]);
        if (decision.verdict != VERDICT_ALLOWED) return decision;
    }
    if (!body) return allowed;
    ARENA_SCOPE;
    if (request->connect) return decision_refusing(VERDICT_MALFORMED, "it sent CONNECT among plain requests");
    if (network_is_bound(network, to) &&
        (http_is(request->method, "TRACE") || http_is(request->method, "TRACK")))
        return decision_refusing(VERDICT_MALFORMED,
                                 "TRACE asks a server to echo the request, secret and all");
    const struct decision decision = refusing_credential(
        network, to, exclusive_find_foreign(network, to, request->fields, http_query_of(request->path)));
    return decision.verdict == VERDICT_ALLOWED && network_has_rules(network, to)
               ? decide_by_rules(network, to, request, body)
               : decision;
}

/* Some servers merge trailers into the head. */
struct decision decide_trailers(const struct network_spec *network, const struct endpoint *to,
                                struct bytes fields) {
    ARENA_SCOPE;
    const char *override = network_has_rules(network, to) ? overriding_field(fields) : NULL;
    if (override) return decision_refusing(VERDICT_MALFORMED, "it has %s among its trailers", override);
    return refusing_credential(network, to, exclusive_find_foreign(network, to, fields, (struct bytes){0}));
}

struct decision decide_server_name(const struct network_spec *network, const struct endpoint *to,
                                   const struct endpoint *name) {
    return decide_host(network, to, name, VERDICT_TLS_NAME);
}
