#include "oci/guest/monitor_client.h"

#include "base/fd.h"
#include "oci/container_policy.h"
#include "oci/guest/backend.h"
#include "oci/monitor_socket.h"
#include "oci/paths.h"

#include <poll.h>

static int socket_of(const struct host_link *link) {
    return CONTAINER_OF(link, const struct monitor_client, link)->socket;
}

static bool has_ended(struct error *err) { return error_set(err, 0, "the container's monitor has ended"); }

static bool send_update(const struct host_link *self, const struct store_update *update, struct error *err) {
    if (update->kind == UPDATE_APPEND && poll(&(struct pollfd){socket_of(self), POLLOUT, 0}, 1, 0) != 1)
        return error_set(err, 0, "the container's monitor is busy");
    return store_update_send(socket_of(self), *update) || has_ended(err);
}

static bool confirm_update(const struct host_link *self, struct error *err) {
    if (TEMP_FAILURE_RETRY(read(socket_of(self), err, sizeof *err)) != sizeof *err) return has_ended(err);
    return !*err->text;
}

static bool connect_to_monitor(struct monitor_client *client, struct error *err) {
    const char *name = access("/proc/self", F_OK) == 0 ? monitor_socket_own_name() : NULL;
    if (!name) return error_set(err, 0, "the container needs /proc and " INSIDE_DIRECTORY " mounted");
    client->socket = monitor_socket_connect(INSIDE_SOCKETS, name);
    return client->socket >= 0 || error_set(err, errno,
                                            "aasm's createRuntime hook has not run, or its monitor has "
                                            "ended; create the container again, through aasm-oci");
}

static bool receive_fd_if(const struct monitor_client *client, bool announced, int *out, struct error *err) {
    if (announced) *out = monitor_receive_fd(client->socket);
    return !announced || *out >= 0 || error_set(err, 0, "the proxy did not come");
}

bool monitor_client_open(struct monitor_client *client, struct error *err) {
    struct guest_setup *setup = &client->setup;
    *client = (struct monitor_client){.proxy = PROXY_CLIENT_NONE};
    if (!connect_to_monitor(client, err)) return false;
    if (!guest_setup_receive(client->socket, setup, err))
        return error_wrap(err, "ask the container's monitor for the policy");
    if (!container_policy_decode(setup->tiers, &client->tiers, err)) return false;
    if (!receive_fd_if(client, setup->has_channel, &client->proxy.channel, err)) return false;
    setup->listening = setup->publisher = -1;
    if (!receive_fd_if(client, setup->has_listening, &setup->listening, err)) return false;
    if (!receive_fd_if(client, setup->has_publisher, &setup->publisher, err)) return false;
    if (!receive_fd_if(client, setup->has_fd_channel, &client->proxy.fd_channel, err)) return false;
    client->proxy.ready = true;
    client->link = (struct host_link){oci_backend(setup), setup->secrets, &client->proxy,
                                      setup->signs,       send_update,    confirm_update};
    return true;
}
