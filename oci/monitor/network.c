#include "oci/monitor/network.h"

#include "backends/common/egress.h"
#include "backends/linux/mediator/listen_table.h"
#include "base/fd.h"
#include "base/path.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/published_ports.h"
#include "policy/lower/credentials.h"

#include <fcntl.h>
#include <sys/mman.h>

#define HOSTS_PATH "/etc/hosts"
#define RESOLVER_PATH "/etc/resolv.conf"

enum container_network {
    ON_HOST_NETWORK,
    ON_NO_NETWORK,     /* a namespace that it made, with only loopback */
    ON_ENGINE_NETWORK, /* any other. One that it joined may be closed on purpose, so it never gets a veth */
};

void monitor_network_plan(struct monitor *monitor, const struct document *policy, struct diagnostics *found) {
    const struct host_env *host_env = &monitor->settings->host_env;
    struct guest_setup *setup = &monitor->setup;
    struct error err;
    struct spec spec = {.network = network_of(policy)};
    struct capabilities declared = {.egress_mode = EGRESS_MEDIATED};
    if (network_grants_anything(&spec.network) || policy->settings[SETTING_EGRESS_BROKER].stated)
        spec.network.mode = NETWORK_PROXIED;
    if (spec.network.allowed.count && !upstream_proxies_read(host_env, &spec.network.upstream_proxies, &err))
        diagnose_error(found, NULL, "%s", err.text);
    secrets_fetch(policy, host_env, &setup->secrets, found);
    lower_credentials(&(struct lowering){policy, &spec}, &setup->secrets, found);
    monitor->network = spec.network;
    monitor->listening = monitor->publisher = monitor->publish_requests = -1;
    /* Only what the container cannot know: our own proxy settings. */
    spec.network.host_ports.count = 0;
    egress_narrow(&spec.network, &declared);
    setup->limitations = declared.limitations;
}

static enum container_network find_network(const struct monitor *monitor) {
    if (!monitor->own_network)
        return container_state_shares_our_network(monitor->container) ? ON_HOST_NETWORK : ON_ENGINE_NETWORK;
    return container_state_has_interfaces(monitor->container) ? ON_ENGINE_NETWORK : ON_NO_NETWORK;
}

static int open_namespace(const struct monitor *monitor) {
    return open(text_format("/proc/%d/ns/net", monitor->container), O_RDONLY | O_CLOEXEC);
}

/* The proxy relays published ports only through a veth. */
static bool start_proxy(struct monitor *monitor, bool for_veth, const struct proxy_network *inside,
                        struct error *err) {
    struct network_spec network = monitor->network;
    if (!for_veth) network.published.count = 0;
    if (!proxy_client_begin_in(&monitor->proxy, &network, inside, err)) return false;
    return !network_intercepts_any(&network) ||
           proxy_client_authority(&monitor->proxy, &monitor->setup.secrets.authority, err);
}

static bool has_proxy(const struct monitor *monitor) { return monitor->proxy.channel >= 0; }

/* A proxy on the host's network starts now, while the runtime goes on. One that would take ports of the
 * host's waits, since the engine may yet attach a network and want those ports itself. */
bool monitor_network_prepare(struct monitor *monitor, struct error *err) {
    if (monitor->network.mode != NETWORK_PROXIED) return true;
    enum container_network network = find_network(monitor);
    if (network == ON_ENGINE_NETWORK || (network == ON_NO_NETWORK && monitor->network.published.count))
        return true;
    return start_proxy(monitor, false, NULL, err);
}

static void on_netns_exit(void *owner) {
    struct monitor *monitor = owner;
    loop_cancel(&monitor->netns_source);
    process_wait(&monitor->proxy.setup, NULL);
}

/* If it fails, the proxy has ended too. */
static bool attach_veth(struct monitor *monitor, struct error *err) {
    SCOPED_FD network = open_namespace(monitor);
    bool ready = network >= 0 || error_set(err, errno, "open the container's network namespace");
    if (ready && !has_proxy(monitor)) ready = start_proxy(monitor, true, NULL, err);
    monitor->proxy.filters_interfaces = true;
    if (!ready || !proxy_client_attach(&monitor->proxy, &monitor->network, network, true, err)) {
        proxy_client_end(&monitor->proxy);
        return false;
    }
    loop_when_readable(monitor->loop, &monitor->netns_source, monitor->proxy.setup.pidfd, on_netns_exit,
                       monitor);
    return true;
}

/* The host's path of the file that the engine mounts there, or NULL. */
static const char *mounted_at(const struct view *view, const char *destination) {
    struct json_object *mounts = json_at(view->config, "mounts");
    const char *found = NULL;
    EACH_JSON (mount, mounts) {
        const char *source = json_text_at(mount, "source"), *at = json_text_at(mount, "destination");
        if (source && at && !config_is_our_mount(mount) && text_equal(path_join("/", at), destination))
            found = path_join(view->bundle, source);
    }
    return found;
}

/* The image's own file is never read: it could give an allowed name any address. A NULL `path` is empty. */
static bool read_engine_file(const char *path, size_t limit, struct bytes *out, struct error *err) {
    struct buffer content = {0};
    if (path && !file_read(path, limit, &content)) return error_set(err, errno, "read %s", path);
    *out = (struct bytes){content.data, content.length};
    return true;
}

static bool start_proxy_inside(struct monitor *monitor, struct error *err) {
    const char *resolver = mounted_at(&monitor->view, RESOLVER_PATH);
    SCOPED_FD namespace = open_namespace(monitor);
    if (namespace < 0) return error_set(err, errno, "open the container's network namespace");
    struct proxy_network inside = {.namespace = namespace};
    if (!resolver && access(RESOLVER_PATH, F_OK) == 0) resolver = RESOLVER_PATH;
    if (!read_engine_file(mounted_at(&monitor->view, HOSTS_PATH), MAX_HOSTS_BYTES, &inside.hosts, err) ||
        !read_engine_file(resolver, MAX_RESOLVER_BYTES, &inside.resolver, err))
        return false;
    proxy_client_end(&monitor->proxy);
    return start_proxy(monitor, false, &inside, err);
}

/* Where a veth would not be the only interface, or cannot be made, each supervisor mediates its program's
 * sockets. */
static bool connect_proxy(struct monitor *monitor, enum container_network network, struct error *err) {
    struct guest_setup *setup = &monitor->setup;
    bool has_veth = network == ON_NO_NETWORK && attach_veth(monitor, err);
    setup->egress_mode = has_veth ? EGRESS_TRANSPARENT : EGRESS_MEDIATED;
    if (has_veth) return true;
    if (network == ON_NO_NETWORK && monitor->network.published.count) return false;
    if (network == ON_ENGINE_NETWORK && !start_proxy_inside(monitor, err)) return false;
    if (!has_proxy(monitor) && !start_proxy(monitor, false, NULL, err)) return false;
    setup->has_fd_channel = proxy_client_open_fd_channel(&monitor->proxy, err);
    return setup->has_fd_channel;
}

/* The proxy has copies, but an engine keeps these files for a restart, and for the rest of a pod. */
static void protect_engine_files(struct monitor *monitor) {
    static const char *const paths[] = {HOSTS_PATH, RESOLVER_PATH};
    for (size_t i = 0; i < COUNT(paths); i++)
        if (mounted_at(&monitor->view, paths[i])) PUSH(&monitor->setup.protected, paths[i]);
}

static bool share_listeners(struct monitor *monitor, struct error *err) {
    monitor->listening = memfd_create("aasm-listening", MFD_CLOEXEC);
    if (monitor->listening < 0 || ftruncate(monitor->listening, sizeof(struct listening_inodes)) < 0)
        return error_set(err, errno, "make the table of the container's servers");
    monitor->setup.has_listening = true;
    return true;
}

static bool connect_network(struct monitor *monitor, struct error *err) {
    enum container_network network = find_network(monitor);
    monitor->setup.has_network = network == ON_ENGINE_NETWORK;
    if (network == ON_ENGINE_NETWORK) protect_engine_files(monitor);
    if (monitor->network.mode == NETWORK_PROXIED && !connect_proxy(monitor, network, err))
        return error_wrap(err, "the proxy cannot start");
    if (monitor->setup.egress_mode == EGRESS_TRANSPARENT) return true;
    if (!share_listeners(monitor, err)) return false;
    return network != ON_ENGINE_NETWORK || !monitor->network.published.count ||
           published_ports_serve(monitor, err);
}

/* Only once the container has started, since an engine may give it a network after createRuntime. This waits
 * for the proxy, but no supervisor is running yet. */
void monitor_network_connect(struct monitor *monitor) {
    ARENA_USE(NULL);
    struct error err;
    if (!connect_network(monitor, &err)) monitor->setup.problem = text_format("%s", err.text);
}

void monitor_network_end(struct monitor *monitor) {
    loop_cancel(&monitor->netns_source);
    loop_cancel(&monitor->publish_source);
    fd_drop(&monitor->publish_requests);
    process_kill(&monitor->proxy.proxy);
    process_kill(&monitor->proxy.setup);
}
