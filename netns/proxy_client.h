/* The supervisor's side of a run's network: starts aa-proxy and aasm-netns, and receives the proxy's
 * messages. */
#pragma once

#include "base/os/process.h"
#include "netns/protocol.h"

struct proxy_client {
    struct process proxy, setup;
    int channel;    /* to the proxy; -1 once it has ended */
    int to_proxy;   /* for aasm-netns, until that is started */
    int fd_channel; /* to the proxy, for a sandbox with no network namespace; or -1 */
    int gateway;    /* keeps the gateway namespace alive, to refuse connects if the proxy dies; or -1 */
    bool with_tls, ready, finished;
    /* Gets PROXY_MSG_EVENT and PROXY_MSG_TOTALS, checked; and PROXY_MSG_FAILED if the proxy ends before its
     * work is done. May be NULL. */
    void (*on_message)(void *owner, const struct proxy_msg *message);
    /* Gets PROXY_MSG_LOGIN, with its pipe. May be NULL. */
    void (*on_login)(void *owner, int pipe, size_t length);
    void *owner;
};

#define PROXY_CLIENT_NONE                                                                                    \
    ((struct proxy_client){.channel = -1, .to_proxy = -1, .fd_channel = -1, .gateway = -1})

const char *proxy_client_proxy_path(bool with_tls);
const char *proxy_client_setup_path(void);

/* Starts the proxy. proxy_client_end has to follow, whatever the result. */
MUST_USE bool proxy_client_begin(struct proxy_client *proxy, const struct network_spec *network,
                                 struct error *err);
/* A container's network, and the contents of its /etc/hosts and /etc/resolv.conf. */
struct proxy_network {
    int namespace;
    struct bytes hosts, resolver;
};
/* The same for a proxy that dials and resolves from `inside`, unless that is NULL. */
MUST_USE bool proxy_client_begin_in(struct proxy_client *proxy, const struct network_spec *network,
                                    const struct proxy_network *inside, struct error *err);
/* For a network with bindings: waits for the certificate of the run's authority, as PEM. */
MUST_USE bool proxy_client_authority(struct proxy_client *proxy, const char **out, struct error *err);

/* One of the next three connects a sandbox. Each returns once the proxy is serving it. */
/* For a network namespace. Unless it is `transparent`, that gets only a port on its loopback. */
MUST_USE bool proxy_client_attach(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                                  bool transparent, struct error *err);
/* For connections that are passed through `fd_channel`. Does nothing if that is open already. */
MUST_USE bool proxy_client_open_fd_channel(struct proxy_client *proxy, struct error *err);
/* For connections to a listening socket of the host's. */
MUST_USE bool proxy_client_add_listener(struct proxy_client *proxy, enum listener_kind kind, int fd,
                                        struct error *err);

/* For when `channel` is readable. */
void proxy_client_receive(struct proxy_client *proxy);
/* Lets the proxy deliver what the sandbox sent, receives its last messages, and leaves no process. */
void proxy_client_end(struct proxy_client *proxy);
