#include "netns/proxy/relay/decide.h"

static const struct decision allowed = {.verdict = VERDICT_ALLOWED};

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

/* A secret is bound to one host and port, so a request that may carry one can name no other. */
static struct decision decide_authority(const struct network_spec *network, const struct endpoint *to,
                                        bool intercepted, const struct endpoint *asked) {
    if (!intercepted) return decide_host(network, to, asked, VERDICT_HTTP_HOST);
    bool same = endpoint_same_host(asked, to) && (!asked->port || asked->port == to->port);
    return same ? allowed : naming(VERDICT_HTTP_HOST, asked);
}

struct decision decide_request(const struct network_spec *network, const struct endpoint *to,
                               bool intercepted, const struct http_request *request) {
    const struct endpoint *const authorities[] = {request->has_target ? &request->target : NULL,
                                                  request->has_host ? &request->host : NULL};
    for (size_t i = 0; i < COUNT(authorities); i++) {
        if (!authorities[i]) continue;
        struct decision decision = decide_authority(network, to, intercepted, authorities[i]);
        if (decision.verdict != VERDICT_ALLOWED) return decision;
    }
    if (intercepted && (http_is(request->method, "TRACE") || http_is(request->method, "TRACK")))
        return (struct decision){VERDICT_MALFORMED,
                                 "TRACE asks a server to echo the request, secret and all"};
    return allowed;
}

struct decision decide_server_name(const struct network_spec *network, const struct endpoint *to,
                                   const struct endpoint *name) {
    return decide_host(network, to, name, VERDICT_TLS_NAME);
}
