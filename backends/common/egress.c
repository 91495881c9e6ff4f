#include "backends/common/egress.h"

#include "policy/lower/environment.h"

void egress_offer(struct capabilities *capabilities, const char *problem) {
    static const enum control by_proxy[] = {CONTROL_HOSTS,        CONTROL_NAMES,   CONTROL_PINS,
                                            CONTROL_HOST_PORTS,   CONTROL_PUBLISH, CONTROL_EGRESS_BROKER,
                                            CONTROL_REQUEST_RULES};
    for (size_t i = 0; i < COUNT(by_proxy); i++) capabilities_offer(capabilities, by_proxy[i], problem);
}

void egress_narrow(const struct network_spec *network, struct capabilities *capabilities) {
    static const enum control unseen[] = {CONTROL_HOSTS_DENY, CONTROL_REQUEST_RULES, CONTROL_EGRESS_CEILING};
    const struct upstream_proxy *upstream = network->upstream_proxies.secure.proxy.port
                                                ? &network->upstream_proxies.secure
                                                : &network->upstream_proxies.plain;
    char text[ENDPOINT_TEXT_SIZE];
    if (capabilities->egress_mode == EGRESS_SHARED)
        notes_add(
            &capabilities->limitations, DOMAIN_EGRESS,
            "--no-proxy with an allowlist of \"*\" shares the host's network, its loopback and any metadata "
            "service included");
    if (capabilities->egress_mode == EGRESS_DELEGATED)
        capabilities_limit(capabilities, DOMAIN_EGRESS,
                           "the allowlist is delegated to the proxy of --proxy: the job reaches nothing "
                           "else, but that proxy's rules and decisions are not seen here");
    for (size_t i = 0; i < COUNT(unseen) && capabilities->egress_mode == EGRESS_DELEGATED; i++)
        capabilities_withhold(
            capabilities, unseen[i],
            "nothing shows that the proxy of --proxy holds it; put it in that one's policy alone");
    if (capabilities->egress_mode == EGRESS_DELEGATED && network->bindings.count)
        capabilities_limit(
            capabilities, DOMAIN_CREDENTIAL,
            "the proxy of --proxy holds the secrets, and its own policy says which hosts get them");
    if (network->mode != NETWORK_PROXIED || capabilities->egress_mode == EGRESS_CLOSED) return;
    if (upstream->proxy.port)
        capabilities_limit(capabilities, DOMAIN_EGRESS,
                           text_format("for names that go through the proxy at %s, the address check is "
                                       "delegated to it",
                                       endpoint_text(&upstream->proxy, text)));
    if (network->host_ports.count)
        notes_add(&capabilities->limitations, DOMAIN_EGRESS,
                  "a host port delegates all that its service can do, and what is sent to it is not checked");
}

void egress_announce(strings *environment, const char *proxy) {
    static const char local[] = "localhost,127.0.0.1,::1";
    const char *url = text_format("http://%s", proxy);
    const char *const pairs[][2] = {
        {"HTTPS_PROXY", url}, {"https_proxy", url}, {"HTTP_PROXY", url},         {"http_proxy", url},
        {"NO_PROXY", local},  {"no_proxy", local},  {"NODE_USE_ENV_PROXY", "1"},
    };
    for (size_t i = 0; i < COUNT(pairs); i++) environment_set(environment, pairs[i][0], pairs[i][1]);
}
