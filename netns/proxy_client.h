/* The supervisor's side of a run's network: starts aa-proxy and aasm-netns, and keeps the proxy's events. */
#pragma once

#include "base/os/process.h"
#include "netns/protocol.h"

struct gateway {
    struct process proxy, setup;
    int channel;  /* to the proxy; -1 once it has ended */
    int to_proxy; /* for aasm-netns, until it is started */
    int hatch;    /* to the proxy, for a tree with no network namespace; or -1 */
    bool ready, finished;
    struct egress_log log;
};

#define GATEWAY_NONE ((struct gateway){.channel = -1, .to_proxy = -1, .hatch = -1})

const char *gateway_proxy_path(bool with_tls);
const char *gateway_setup_path(void);

/* Starts the proxy. gateway_end has to follow, whatever the result. */
MUST_USE bool gateway_begin(struct gateway *gateway, const struct network_spec *network, struct error *err);
/* For a network with bindings: waits for the certificate of the run's authority, as PEM. */
MUST_USE bool gateway_authority(struct gateway *gateway, const char **out, struct error *err);
/* Gives the network namespace `tree` its way to the proxy, and returns once the proxy is serving it. Unless
 * it is `transparent`, that is only a port on its loopback. */
MUST_USE bool gateway_attach(struct gateway *gateway, const struct network_spec *network, int tree,
                             bool transparent, struct error *err);
/* Instead of that: returns once the proxy is ready for the connections that are passed through `hatch`. */
MUST_USE bool gateway_open_hatch(struct gateway *gateway, struct error *err);
/* Or for those that come in at a socket of the host's. */
MUST_USE bool gateway_open_door(struct gateway *gateway, enum door kind, int fd, struct error *err);
/* For when `channel` is readable. */
void gateway_hear(struct gateway *gateway);
/* Lets the proxy deliver what the tree sent, takes its last events, and leaves no process. */
void gateway_end(struct gateway *gateway);
