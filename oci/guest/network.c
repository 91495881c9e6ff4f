#include "oci/guest/network.h"

#include "backends/linux/mediator/sockets.h"
#include "backends/linux/sandbox.h"
#include "backends/native/probe.h"

static void limit_published(const struct network_spec *network, struct capabilities *out) {
    EACH (port, &network->published)
        if (port->inside != port->outside)
            notes_add(&out->limitations, DOMAIN_EGRESS,
                      "the container serves port %u under that number; mapping it to %u is up to the engine",
                      port->inside, port->outside);
    notes_add(
        &out->limitations, DOMAIN_EGRESS,
        "whatever reaches the container's addresses can connect to a published port, and the proxy does "
        "not see those connections");
    if (network->ceilings[CEILING_BYTES])
        capabilities_withhold(out, CONTROL_EGRESS_CEILING,
                              "what a container sends from a published port is not counted; drop "
                              "max_egress_bytes or network.publish");
}

void guest_network_offer(const struct guest_setup *setup, const struct spec *spec, struct capabilities *out) {
    if (setup->has_network && !linux_host_of(out)->listener_problem)
        notes_add(
            &out->limitations, DOMAIN_EGRESS,
            "whatever shares the container's network namespace, as a pod's containers do, can reach its "
            "servers on loopback; there is no UDP");
    else
        native_limit_sockets(out);
    if (setup->has_publisher)
        limit_published(&spec->network, out);
    else
        capabilities_withhold(out, CONTROL_PUBLISH, "it needs a container that is not on the host's network");
}

bool guest_network_attach(const struct guest_setup *setup, struct sandbox *sandbox, struct error *err) {
    const struct linux_sandbox *shared = linux_sandbox_of(sandbox);
    struct sockets *sockets = shared->mediator.sockets;
    if (!setup->has_listening) return true;
    struct container_sockets *container = NEW(struct container_sockets);
    *container =
        (struct container_sockets){&shared->request->spec->network, setup->has_network, setup->publisher};
    sockets->container = container;
    return container_share_listeners(&sockets->table, setup->listening, err);
}
