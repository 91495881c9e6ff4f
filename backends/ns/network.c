#include "backends/ns/network.h"

#include "backends/common/egress.h"
#include "backends/linux/host.h"
#include "backends/linux/sandbox.h"
#include "base/fd.h"
#include "base/os/landlock.h"
#include "netns/addresses.h"

#include <sys/utsname.h>

void ns_network_narrow(const struct spec *spec, struct capabilities *capabilities) {
    if (spec->network.mode == NETWORK_SHARED) capabilities->egress_mode = EGRESS_SHARED;
    if (spec->network.mode == NETWORK_PROXIED &&
        !(linux_host_of(capabilities)->missing_features & MISSING_PROXY))
        capabilities->egress_mode = linux_host_of(capabilities)->missing_features & MISSING_TRANSPARENT
                                        ? EGRESS_VARIABLES
                                        : EGRESS_TRANSPARENT;
    if (capabilities->egress_mode == EGRESS_SHARED && linux_host_of(capabilities)->landlock_abi < ABI_SCOPES)
        capabilities_withhold(capabilities, CONTROL_IPC,
                              "before Landlock ABI 6, sharing the host's network shares its abstract sockets "
                              "too; drop --no-proxy");
    egress_narrow(&spec->network, capabilities);
}

const char *ns_network_hosts(const struct spec *spec) {
    struct utsname system = {0};
    const char *shared = spec->network.mode == NETWORK_SHARED ? file_text("/etc/hosts", SIZE_MAX) : NULL;
    uname(&system);
    return shared ? shared
                  : text_format("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", system.nodename);
}

const char *ns_network_resolver(const struct spec *spec) {
    switch (spec->network.mode) {
    case NETWORK_PROXIED: return RESOLVER_SETTINGS;
    case NETWORK_SHARED: return file_text("/etc/resolv.conf", SIZE_MAX);
    case NETWORK_CLOSED: return spec->invocation.no_proxy ? NULL : LOOPBACK_RESOLVER_SETTINGS;
    case NETWORK_DELEGATED: break;
    }
    return NULL;
}

/* Running programs have no HTTPS_PROXY, so only the gateway can serve them. */
static bool connect_proxy(struct sandbox *base, struct proxy_client *proxy,
                          const struct network_spec *network, struct error *err) {
    if (!proxy_client_attach(proxy, network, linux_sandbox_of(base)->launcher.network, true, err))
        return false;
    if (!proxy->has_socket_source) proxy_client_retire(proxy, &proxy->setup);
    return true;
}

static bool extend(struct sandbox *base, const struct network_spec *network, struct error *err) {
    const struct linux_sandbox *sandbox = linux_sandbox_of(base);
    return proxy_client_extend(sandbox->request->services->proxy, network, sandbox->launcher.network, err);
}

const struct network_hooks ns_network_hooks = {connect_proxy, .extend = extend};
