/* The supervisor's side of a run's network: starts aa-proxy and aasm-netns, and receives the proxy's
 * messages. */
#pragma once

#include "base/os/process.h"
#include "netns/protocol.h"

/* A proxy can spend 10 s waiting for its turn at a login. */
enum { PROXY_REPLY_SECONDS = 15 };

struct proxy_client {
    struct process proxy, setup;
    struct process spent; /* an aasm-netns that has done its work during the run, for the owner to reap */
    int channel;          /* to the proxy; -1 once it has ended */
    int to_proxy;         /* for aasm-netns, until that is started */
    int fd_channel;       /* to the proxy, for a sandbox with no network namespace; or -1 */
    int gateway;          /* keeps the gateway namespace alive, to refuse connects if the proxy dies; or -1 */
    bool with_tls, ready, finished;
    bool filters_interfaces; /* set before proxy_client_attach, if others may add one to the sandbox */
    bool has_ipv6, has_socket_source; /* what aasm-netns has set up */
    /* Gets PROXY_MSG_EVENT, PROXY_MSG_TOTALS, PROXY_MSG_APPLIED and PROXY_MSG_QUESTION, checked; and
     * PROXY_MSG_FAILED if the proxy ends before its work is done. May be NULL. */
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

/* After proxy_client_attach: adds IPv6, and a way in for published ports, if `network` is the first to need
 * them. */
MUST_USE bool proxy_client_extend(struct proxy_client *proxy, const struct network_spec *network, int sandbox,
                                  struct error *err);
/* Moves `setup` to `spent`. */
void proxy_client_retire(struct proxy_client *proxy, struct process *setup);
/* To a proxy that is ready. `fd` may be -1. False if it has not taken the message in PROXY_REPLY_SECONDS. */
MUST_USE bool proxy_client_send(const struct proxy_client *proxy, const struct proxy_msg *message, int fd);
/* Ends a proxy that could not be told of a change, which leaves the sandbox with no network. */
void proxy_client_abort(struct proxy_client *proxy);

/* For when `channel` is readable. */
void proxy_client_receive(struct proxy_client *proxy);
/* Lets the proxy deliver what the sandbox sent, receives its last messages, and leaves no process. */
void proxy_client_end(struct proxy_client *proxy);
