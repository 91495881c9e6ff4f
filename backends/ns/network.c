#include "backends/ns/network.h"

#include "backends/ns/probe.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "netns/plan.h"
#include "policy/environment.h"

#include <sys/utsname.h>

enum { MAX_HOST_FILE_BYTES = 16 << 20 };

void ns_network_offer(struct capabilities *capabilities, const char *problem) {
    static const enum control by_proxy[] = {CONTROL_HOSTS,      CONTROL_NAMES,   CONTROL_PINS,
                                            CONTROL_HOST_PORTS, CONTROL_PUBLISH, CONTROL_EGRESS_BROKER};
    for (size_t i = 0; i < COUNT(by_proxy); i++) {
        capabilities_enforce(capabilities, by_proxy[i]);
        if (problem) capabilities_withhold(capabilities, by_proxy[i], problem);
    }
    if (problem) capabilities->gaps |= GAP_PROXY;
}

void ns_network_fall_back(struct capabilities *capabilities, const char *problem) {
    capabilities->gaps |= GAP_TRANSPARENT;
    capabilities_limit(
        capabilities, DOMAIN_EGRESS,
        text_format("only clients that honour HTTPS_PROXY and HTTP_PROXY have a network; for the "
                    "others, the kernel needs veth and nft_tproxy (%s)",
                    problem));
}

static void narrow_shared(struct capabilities *capabilities) {
    notes_add(
        &capabilities->limitations, DOMAIN_EGRESS,
        "--no-proxy with an allowlist of \"*\" shares the host's network, its loopback and any metadata "
        "service included");
    if (capabilities->kernel_level < ABI_SCOPES)
        capabilities_withhold(capabilities, CONTROL_IPC,
                              "before Landlock ABI 6, sharing the host's network shares its abstract sockets "
                              "too; drop --no-proxy");
}

void ns_network_narrow(const struct spec *spec, struct capabilities *capabilities) {
    const struct network_spec *network = &spec->network;
    const struct chain *chain =
        network->chains.secure.proxy.port ? &network->chains.secure : &network->chains.plain;
    char text[ENDPOINT_TEXT_SIZE];
    if (network->mode == NETWORK_SHARED) {
        capabilities->way_out = WAY_SHARED;
        narrow_shared(capabilities);
    }
    if (network->mode != NETWORK_PROXIED || capabilities->gaps & GAP_PROXY) return;
    capabilities->way_out = capabilities->gaps & GAP_TRANSPARENT ? WAY_VARIABLES : WAY_TRANSPARENT;
    if (chain->proxy.port)
        capabilities_limit(capabilities, DOMAIN_EGRESS,
                           text_format("for names that go through the proxy at %s, the address check is "
                                       "delegated to it",
                                       endpoint_text(&chain->proxy, text)));
    if (network->host_ports.count)
        notes_add(&capabilities->limitations, DOMAIN_EGRESS,
                  "a host port delegates all that its service can do, and what is sent to it is not checked");
}

void ns_network_announce(strings *environment) {
    static const char local[] = "localhost,127.0.0.1,::1";
    const char *url = text_format("http://127.0.0.1:%d", PROXY_PORT);
    const char *const pairs[][2] = {
        {"HTTPS_PROXY", url}, {"https_proxy", url}, {"HTTP_PROXY", url},         {"http_proxy", url},
        {"NO_PROXY", local},  {"no_proxy", local},  {"NODE_USE_ENV_PROXY", "1"},
    };
    for (size_t i = 0; i < COUNT(pairs); i++) environment_set(environment, pairs[i][0], pairs[i][1]);
}

const char *ns_network_hosts(const struct spec *spec) {
    struct utsname system = {0};
    const char *shared =
        spec->network.mode == NETWORK_SHARED ? file_text("/etc/hosts", MAX_HOST_FILE_BYTES) : NULL;
    uname(&system);
    return shared ? shared
                  : text_format("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", system.nodename);
}

const char *ns_network_resolver(const struct spec *spec) {
    switch (spec->network.mode) {
    /* With no search list, resolvers would make one from the host's name. */
    case NETWORK_PROXIED: return "nameserver " GATEWAY_V4 "\nsearch .\n";
    case NETWORK_SHARED: return file_text("/etc/resolv.conf", MAX_HOST_FILE_BYTES);
    case NETWORK_CLOSED: break;
    }
    return NULL;
}
