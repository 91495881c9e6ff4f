/* The supervisor's side of a run's network: starts aa-proxy and aasm-netns, and keeps the proxy's events. */
#pragma once

#include "base/os/process.h"
#include "netns/protocol.h"

struct proxy_client {
    struct process proxy, setup;
    int channel;    /* to the proxy; -1 once it has ended */
    int to_proxy;   /* for aasm-netns, until it is started */
    int fd_channel; /* to the proxy, for a tree with no network namespace; or -1 */
    bool ready, finished;
    struct egress_log log;
};

#define PROXY_CLIENT_NONE ((struct proxy_client){.channel = -1, .to_proxy = -1, .fd_channel = -1})

const char *proxy_client_proxy_path(bool with_tls);
const char *proxy_client_setup_path(void);

/* Starts the proxy. proxy_client_end has to follow, whatever the result. */
MUST_USE bool proxy_client_begin(struct proxy_client *proxy, const struct network_spec *network,
                                 struct error *err);
/* For a network with bindings: waits for the certificate of the run's authority, as PEM. */
MUST_USE bool proxy_client_authority(struct proxy_client *proxy, const char **out, struct error *err);
/* Gives the network namespace `sandbox` its way to the proxy, and returns once the proxy is serving it.
 * Unless it is `transparent`, that is only a port on its loopback. */
MUST_USE bool proxy_client_attach(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                                  bool transparent, struct error *err);
/* Instead of that: returns once the proxy is ready for the connections that are passed through `fd_channel`.
 */
MUST_USE bool proxy_client_open_fd_channel(struct proxy_client *proxy, struct error *err);
/* Or for those that come in at a socket of the host's. */
MUST_USE bool proxy_client_add_listener(struct proxy_client *proxy, enum listener_kind kind, int fd,
                                        struct error *err);
/* For when `channel` is readable. */
void proxy_client_receive(struct proxy_client *proxy);
/* Lets the proxy deliver what the tree sent, takes its last events, and leaves no process. */
void proxy_client_end(struct proxy_client *proxy);
